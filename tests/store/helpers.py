"""Small stores for the tests of the store, sync and the server."""

import random
import sqlite3
import time
from contextlib import closing

from edgekit.records import KIND_NUMBERS, Filter
from edgekit.store import Store, Writer
from edgekit.store.clock import Clock
from edgekit.store.status import status_of

ALL = Filter(kinds=tuple(KIND_NUMBERS))
NOON_S = 1_800_014_400.0  # 2027-01-15T12:00Z


class HandClock(Clock):
    """Moves only when it is told to."""

    def __init__(self, utc_s=NOON_S, trusted=True, boot_id="boot-1"):
        self.boot_id, self.now_s, self.offset_s, self.is_set = boot_id, 0.0, utc_s, trusted

    def monotonic_s(self):
        return self.now_s

    def utc_s(self):
        return self.now_s + self.offset_s

    def trusted(self):
        return self.is_set


def open_writer(folder, config=None, **options):
    writer = Writer(folder, config, **options)
    writer.style_model("paper")
    return writer


def code(seed):
    return random.Random(seed).randbytes(48)


def jpeg(seed, size=2000):
    """As much of a JPEG as the store and the server look at."""
    return b"\xff\xd8\xff" + random.Random(seed).randbytes(size) + b"\xff\xd9"


def add_captions(watch, count, first=0, picture_bytes=0):
    return [
        watch.add(
            "caption",
            float(n),
            end_s=n + 0.5,
            box=(n % 100, 600, 400, 40),
            code=code(n),
            text=f"line {n}",
            picture=jpeg(n, picture_bytes) if picture_bytes else None,
        )
        for n in range(first, first + count)
    ]


def fill(folder, count, config=None, source="hdmi", **captions):
    """One run over a live source. Returns the captions' ids."""
    with open_writer(folder, config, clock=HandClock()) as writer:
        watch = writer.watch_live(source, 0.0)
        ids = add_captions(watch, count, **captions)
        watch.finish(complete=False)
    return ids


def stored(folder, wanted=None):
    with Store(folder) as store:
        return list(store.records(wanted or Filter()))


def status(folder):
    with Store(folder) as store:
        return status_of(store)


def is_intact(folder):
    with Store(folder) as store:
        assert (
            store.count()
            == len(stored(folder))
            == len(stored(folder, Filter(since_utc_s=0, until_utc_s=1e10)))
        )
    with closing(sqlite3.connect(folder / "store.db")) as connection:
        connection.execute("INSERT INTO words (words) VALUES ('integrity-check')")
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result
