"""Kills `edgekit run` at seeded moments, over and over on one store, and checks what it had printed.

Each run is a fork that calls the command's entry point, which saves importing it again. Its writer commits
every few milliseconds instead of every 0.6 s, so that many of the kills fall inside a commit.
"""

import json
import multiprocessing
import os
import random
import sys
import time
from typing import NamedTuple

from edgekit.store import Store, writer
from tests.video.clips import Text, make_clip, scenery


class Tally(NamedTuple):
    kills: int
    after_printing: int
    printed: int
    lost: int
    damaged: int
    complaints: int
    """Runs that wrote to standard error, as they would after a repair."""


def _run(arguments, output, errors):
    from edgekit.cli import main

    sys.stdout, sys.stderr = output.open("w"), errors.open("w")
    sys.argv = ["edgekit", "run", *map(str, arguments)]
    writer.CAPTION_WAIT_S = writer.WAIT_S = writer._TICK_S = 0.002
    main()


def _lost(data, printed):
    with Store(data, missing_ok=True) as store:
        kept = {record.id: record for record in store.records()} if printed else {}
    return {
        (shown["id"], shown["revision"])
        for shown in printed
        if not (record := kept.get(shown["id"])) or record.revision < shown["revision"] or not record.code
    }


def kill_rounds(folder, rounds, seed=0):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["edgekit.cli", "edgekit.commands.run", "edgekit.pipeline.run", "onnxruntime", __name__]
    )
    texts = [Text(f"Caption number {n}", 3 * n, 3 * n + 3, height=0.1) for n in range(40)]
    part = make_clip(folder / "part.h264", texts, 120, scenery((384, 216), cuts=range(5, 120, 5)), fps=5)
    (clip := folder / "clip.h264").write_bytes(part.read_bytes() * 50)
    data, output, errors = folder / "store", folder / "output", folder / "errors"
    dice, printed, lost = random.Random(seed), [], set()
    after_printing = damaged = complaints = 0
    for number in range(rounds):
        if fresh := number % 6 != 5:  # otherwise it takes up the file that was cut off
            os.link(clip, source := folder / f"{number}.h264")
        output.write_text(""), errors.write_text("")
        arguments = [source, "--data", data, "--json", "--no-read", "--threads", 1]
        process = context.Process(target=_run, args=(arguments, output, errors))
        process.start()
        # The other kills come while it opens and recovers the store, or revises what it has.
        lines = dice.randint(1, 12) if number % 8 and fresh else 0
        while output.read_text().count("\n") < lines and process.is_alive():
            time.sleep(0.005)
        time.sleep(dice.uniform(0, 0.03 if lines else 0.3))
        assert process.is_alive(), errors.read_text()
        process.kill()
        process.join()
        shown = [json.loads(line) for line in output.read_text().split("\n")[:-1]]
        printed += shown
        after_printing += bool(shown)
        complaints += bool(errors.read_text())
        with Store(data, missing_ok=True) as store:
            damaged += store.query("PRAGMA integrity_check") != [("ok",)]
        # What a later recovery loses counts too.
        lost |= _lost(data, printed) if number % 10 == 0 or number == rounds - 1 else set()
    return Tally(rounds, after_printing, len(printed), len(lost), damaged, complaints)
