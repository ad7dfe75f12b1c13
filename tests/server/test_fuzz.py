"""Whatever a device sends, the server refuses it in so many words or can show it afterwards."""

import json
import os
import random
import zlib
from collections import Counter

import msgspec

from edgekit.server import exports
from edgekit.server.catalogue import Query
from edgekit.server.database import Likeness, open_database
from edgekit.server.fleet import Fleet
from edgekit.server.ingest import StaleBatchError, take_batch
from edgekit.server.timeline import timeline
from edgekit.server.tokens import add_token
from edgekit.sync import wire
from tests.store.helpers import ALL, NOON_S, code, jpeg

CASES = int(os.environ.get("EDGEKIT_FUZZ_CASES", 600))
ODD_VALUES = [
    *(
        None,
        True,
        0,
        1,
        -1,
        2,
        64,
        65,
        2**15,
        2**31,
        10**9,
        10**13,
        -(10**13),
        2**63 - 1,
        2**64 - 1,
        -(2**63),
    ),
    *(1.5, float("nan"), "", "\0", "\\N", "'", "%s ?", "é" * 5000, "ﷺ" * 9000, "字" * 9999, "a " * 4000),
    *("".join(map(chr, range(0x20000, 0x22700))), "[" * 5000, '[["\\u0000",[1,2,3,4],1e999]]', "[]"),
    *('[["\\ud800",[1,2,3,4],1]]', f'[["a",[{10**30},2,3,4],1]]', b"", bytes(47), bytes(48), [], {}, [[1]]),
]


def valid_message(number):
    times = [1000, 2000, int(NOON_S * 1000), 1, 5000]
    row = [
        7,
        number,
        "hdmi",
        "paper-01234567",
        "boot",
        1,
        1,
        *times,
        1,
        2,
        3,
        4,
        900,
        0,
        "logo",
        code(number),
    ]
    row += ["some words", bytes(200), '[["eye",[1,2,3,4],0.5]]', jpeg(1, 9)]
    health = {"version": "1", "free_bytes": 1, "backlog": 0, "frame_rate": 1.0, "paused": None}
    return {"base": None, "reached": [7, number, number, 0, True], "rows": [row, list(row)], "health": health}


def mutated(dice):
    message = valid_message(dice.randint(1, 200))
    for _ in range(dice.randint(0, 2)):
        part = dice.choice([*message["rows"] * 4, message["reached"], message["health"]])
        part[dice.choice(list(part) if isinstance(part, dict) else range(len(part)))] = dice.choice(
            ODD_VALUES
        )
    content = bytearray(msgspec.msgpack.encode(message))
    for _ in range(dice.choice([0, 0, 1, 3])):
        at = dice.randrange(len(content))
        content[at : at + dice.choice([0, 1, 1, 9])] = dice.randbytes(dice.choice([0, 1, 1]))
    body = b"EK\1" + zlib.compress(content, 1)
    return body[: dice.randrange(len(body))] if dice.random() < 0.03 else body


def test_mutated_batches(tmp_path, new_database):
    dice, outcomes = random.Random(0), Counter()
    with open_database(tmp_path, new_database()) as database:
        add_token(database, "box", "device")
        for _ in range(CASES):
            try:
                receipt = take_batch(database, 1, wire.unpack(mutated(dice), wire.Batch))
            except (wire.WireError, StaleBatchError):
                outcomes["batch refused"] += 1
            else:
                outcomes["record refused" if receipt.refused else "taken"] += 1
                assert wire.unpack(wire.pack(receipt), wire.Receipt) == receipt
        fleet = Fleet(database)
        pages = list(fleet.every(Query(ALL)))
        assert min(outcomes.values()) > CASES / 10 and len(outcomes) == 3
        lines = b"".join(exports.json_lines(pages)).splitlines()
        assert len([json.loads(line) for line in lines]) == sum(tally.records for tally in fleet.tallies())
        assert b"".join(exports.csv_lines(pages))
        assert fleet.nearest(Likeness(code(1), "paper-01234567", 5), Query())
        assert fleet.devices()[0].to_json() and timeline(fleet, Query(), 0, 2 * NOON_S)
