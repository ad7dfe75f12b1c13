"""Whichever index a selection takes, it gives the rows that a plain reading of the whole table gives."""

import random

import pytest

from edgekit.records import KIND_NUMBERS, Filter
from edgekit.server import selection
from edgekit.server.database import open_database
from edgekit.server.ingest import take_batch
from edgekit.server.selection import Selection
from edgekit.server.tokens import add_token
from edgekit.store.notes import Checkpoint
from edgekit.store.rows import kind_and_time_conditions, source_condition
from edgekit.sync import wire

LONG = "".join(random.Random(0).choices("東京都の天気は晴れ時々曇り", k=3000))
SOURCES = ["hdmi", "rtsp://encoder/1", "./art/a.png", "art/old/a.png", "/films/b.mp4", f"{LONG}/c"]
NAMES = [*SOURCES, "a.png", "art", "art/", "./art/old", "old/a.png", "old", "/", "./", "1", LONG, "absent"]
WORDS = ["gate"] * 30 + ["open"] * 10 + ["gateway", "Café", "東京都", "12"]
SEARCHES = ["gate", "gat*", "gate open", '"open gate"', '"gate op"', "ate", "cafe", "京都", "early", "absent"]
HOURS_MS = 4 * 3_600_000


def row(dice, number, revision=1, *, device=1, utc_ms=None):
    utc_ms = dice.randrange(0, HOURS_MS, 20_000) if utc_ms is None else utc_ms  # some begin together
    length_ms = dice.choice([1000] * 9 + [600_000, 600_001, 5_000_000, None])
    kind = KIND_NUMBERS[dice.choice(["caption"] * 6 + ["shot", "shot", "picture", "watched"])]
    source = dice.choice(SOURCES[device - 1 : device + 3])
    words = dice.choices(WORDS, k=dice.randrange(4)) + ["early"] * (utc_ms < HOURS_MS / 5)
    start_ms = dice.randrange(100_000)
    times = start_ms, length_ms and start_ms + length_ms, utc_ms, 1, dice.choice([0, 0, None])
    text = " ".join(words) or None
    return (
        device,
        number,
        source,
        None,
        None,
        revision,
        kind,
        *times,
        *[None] * 5,
        0,
        None,
        None,
        text,
        *[None] * 3,
    )


def take(database, device, rows):
    reached = Checkpoint(device, 1, 1, 1, False)
    batch = wire.Batch(None, reached, [wire.encode_row(each) for each in rows])
    assert not take_batch(database, device, batch).refused


def any_filter(dice):
    def maybe(value):
        return value if dice.random() < 0.4 else None

    return Filter(
        kinds=tuple(dice.sample(list(KIND_NUMBERS), dice.randint(1, 5))),
        source=maybe(dice.choice(NAMES)),
        exact_source=dice.random() < 0.2,
        since_utc_s=maybe(dice.randrange(0, HOURS_MS // 1000, 20)),
        until_utc_s=maybe(dice.randrange(0, HOURS_MS // 1000, 20)),
        from_s=maybe(dice.randrange(50)),
        text=dice.choice([None, None, None, *SEARCHES]),
    )


def plainly(connection, wanted, device):
    conditions, values = kind_and_time_conditions(wanted)
    if device:
        conditions.append(f"device = {device}")
    if wanted.source is not None:
        condition, names = source_condition("source", wanted.source, wanted.exact_source)
        conditions, values = [*conditions, condition], [*values, *names]
    if wanted.text:
        seqs = connection.words(wanted.text).seqs
        conditions, values = [*conditions, f"seq IN ({seqs.text})"], [*values, *seqs.values]
    sql = f"SELECT utc_ms, seq FROM records WHERE {' AND '.join(conditions)}"
    return sorted(connection.rows(sql, values), reverse=True)


@pytest.fixture
def database(tmp_path, new_database):
    with open_database(tmp_path, new_database()) as database:
        for device in (1, 2, 3):
            add_token(database, f"box {device}", "device")
        yield database


def test_every_way_to_the_rows_gives_the_same_ones(database, monkeypatch):
    monkeypatch.setattr(selection, "FIRST_BUDGET_ROWS", 2)
    dice, filled = random.Random(1), 0
    for device in (1, 2, 3):
        take(database, device, [row(dice, number, device=device) for number in range(1, 200)])
        take(database, device, [row(dice, number, 2, device=device) for number in range(1, 40)])
    with database.reading() as connection:
        for _ in range(200):
            wanted, device = any_filter(dice), dice.choice([None, None, 1, 3])
            expected = plainly(connection, wanted, device)
            chosen = Selection(connection, wanted, device)
            assert sorted(connection.rows(*chosen.select("utc_ms, seq")), reverse=True) == expected, wanted
            assert chosen.among(range(600)) == {seq for _, seq in expected}, wanted
            limit = dice.choice([1, 5, 50])
            assert chosen.newest(limit) == expected[:limit], wanted
            if expected:
                place = dice.randrange(len(expected))
                rest = Selection(connection, wanted, device, expected[place]).newest(limit)
                assert rest == expected[place + 1 :][:limit], wanted
                filled += 1
    assert filled > 70


def test_a_record_whose_time_is_corrected_is_still_found_by_its_source(database):
    early, late = (row(random.Random(0), 1, n + 1, utc_ms=n * HOURS_MS) for n in (0, 1))
    take(database, 1, [early])
    take(database, 1, [late])
    with database.reading() as connection:
        wanted = Filter(kinds=tuple(KIND_NUMBERS), source=late[2])
        assert Selection(connection, wanted, None).newest(5) == [(HOURS_MS, 1)]


@pytest.mark.parametrize(
    ("wanted", "device"),
    [
        (Filter(text="gate"), None),
        (Filter(text="absent"), None),
        (Filter(source="absent"), None),
        (Filter(source="b.mp4"), None),
        (Filter(kinds=("outage",)), None),
        (Filter(), 2),
        (Filter(since_utc_s=7000, until_utc_s=7100, text="gate"), 1),
    ],
)
def test_a_page_takes_no_more_steps_in_a_larger_database(tmp_path, wanted, device):
    """SQLite counts its steps, so this does not depend on the machine's speed."""
    dice, counts, steps = random.Random(2), [], []
    with open_database(tmp_path) as database:
        for name in "ab":
            add_token(database, name, "device")
        take(database, 2, [row(dice, number, device=2, utc_ms=number) for number in range(1, 100)])
        for first, end in ((1, 2000), (2000, 10_000)):
            rows = (row(dice, number, utc_ms=number * 5000) for number in range(first, end))
            take(database, 1, [(*each[:8], each[7] + 1000, *each[9:]) for each in rows])
            with database.reading() as connection:
                steps.clear()
                connection.driver.set_progress_handler(lambda: steps.append(1), 1)
                Selection(connection, wanted, device).newest(20)
                connection.driver.set_progress_handler(None, 1)
                counts.append(len(steps))
    assert counts[1] < 1.5 * counts[0]
