"""The store: what it writes to the SD card in an hour."""

import argparse
import heapq
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.fleet import Maker
from benchmarks.inputs import fill
from benchmarks.measure import print_table
from edgekit.pipeline.models import CROP_BYTES, THUMBNAIL_BYTES
from edgekit.server.database import open_database
from edgekit.store import Watch, Writer
from edgekit.sync.config import SyncConfig
from edgekit.sync.sender import Sender
from tests.server.harness import Running, serve_command
from tests.store.helpers import HandClock, jpeg

# Shots and captions. Each has as large a picture as the pipeline ever stores.
HOURS = {"A still scene": (1, 1), "Television": (900, 1500)}
_TICKS_PER_S = 10
_WRITE_BACK_S = 30  # the kernel's default for dirty pages


def written_bytes() -> int:
    return int(Path("/proc/self/io").read_text().split("\nwrite_bytes:")[1].split()[0])


def one_hour(folder: Path, shots: int, captions: int, config: SyncConfig) -> list[float]:
    """Megabytes that the kernel counts for an hour on a simulated clock, with sync on; and with closing,
    which moves what is left in the log into the database."""
    fill(folder, 30_000)  # a store that has been in use has deep trees
    maker, clock = Maker(), HandClock()
    events: list[tuple[float, float, Callable[[], object]]] = []

    def at(time_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(events, (time_s, maker.dice.random(), action))

    def begin(watch: Watch, kind: str, length_s: float) -> None:
        picture = jpeg(clock.now_s, CROP_BYTES if kind == "caption" else THUMBNAIL_BYTES)
        record_id = watch.add(
            kind, clock.now_s, code=maker.codes(1)[0], box=(9, 600, 400, 40), picture=picture
        )
        if kind == "caption":
            at(clock.now_s + 0.8, partial(watch.revise, record_id, text=maker.texts(1)[0]))
        at(clock.now_s + length_s, partial(watch.revise, record_id, end_s=clock.now_s + length_s))

    with Writer(folder, clock=clock) as writer, Sender(folder, config) as sender:
        writer.style_model()
        watch = writer.watch_live("hdmi", 0.0)
        for kind, count in (("shot", shots), ("caption", captions)):
            for n in range(count):
                gap_s = 3600 / count
                at(
                    (n + maker.dice.random() * 0.4) * gap_s * (count > 1),
                    partial(begin, watch, kind, 0.95 * gap_s),
                )
        sender.send_backlog()
        # Kept open to the end, since closing any descriptor of a file drops SQLite's locks on it.
        unflushed = [os.open(folder / name, os.O_RDONLY) for name in ("store.db-shm", "sync.json")]
        before = flushed = written_bytes()
        for tick in range(3600 * _TICKS_PER_S):
            clock.now_s = tick / _TICKS_PER_S
            watch.advance(clock.now_s)
            while events and events[0][0] <= clock.now_s:
                heapq.heappop(events)[2]()
            writer.step()
            if tick % (config.interval_s * _TICKS_PER_S) == 0:
                sender.step()
            if tick % (_WRITE_BACK_S * _TICKS_PER_S) == 0 and written_bytes() > flushed:
                for descriptor in unflushed:
                    os.fsync(descriptor)
                flushed = written_bytes()
        totals = [written_bytes()]
    totals.append(written_bytes())
    for descriptor in unflushed:
        os.close(descriptor)
    return [(total - before) / 1e6 for total in totals]


def measure_writes(folder: Path, server: Running) -> None:
    rows = ([name, *one_hour(folder / name, *hour, server.device(name))] for name, hour in HOURS.items())
    print_table(["An hour, with sync on", "MB written", "With closing the store"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", default="/var/tmp", help="On a real disk: the kernel counts no writes to tmpfs."
    )
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder)))
        options = ["--data", folder / "server", "--device-rate", 1e6]
        url, _ = stack.enter_context(serve_command(sys.executable, "-m", "edgekit", "serve", *options))
        server = Running(url, stack.enter_context(open_database(folder / "server")))
        measure_writes(folder, server)


if __name__ == "__main__":
    main()
