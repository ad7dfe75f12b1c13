"""The store: what it writes to the SD card in an hour, and how long its commands take.

python -m benchmarks.store [writes] [commands] [--records N...]
"""

import argparse
import heapq
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.fleet import GAP_MS, Maker
from benchmarks.measure import cost_of_edgekit, print_table
from edgekit.records import format_utc
from edgekit.server.database import open_database
from edgekit.store import Watch, Writer
from edgekit.store.salvage import salvage
from edgekit.sync.config import SyncConfig
from edgekit.sync.sender import Sender
from tests.server.harness import Running, serve_command
from tests.store.helpers import NOON_S, HandClock, jpeg

THUMBNAIL_BYTES = 7500
# Shots, captions and a crop's bytes. The sizes are the pipeline's means on real frames and real subtitles.
HOURS = {
    "A still scene": (1, 1, 3500),
    "Television": (900, 1500, 3500),
    "Television, every caption a long subtitle": (900, 1500, 6500),
}
_TICKS_PER_S = 10
_WRITE_BACK_S = 30  # the kernel's default for dirty pages


def written_bytes() -> int:
    return int(Path("/proc/self/io").read_text().split("\nwrite_bytes:")[1].split()[0])


def fill(folder: Path, count: int) -> float:
    """Returns the records written in a CPU second."""
    maker, clock, cpu_s = Maker(), HandClock(), 0.0
    with Writer(folder, clock=clock) as writer:
        writer.style_model(None, "default")
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, count, 1000):
            made = list(zip(range(first, count), maker.codes(1000), maker.texts(1000), strict=False))
            cpu_s -= time.process_time()
            for n, code, text in made:
                start_s = n * GAP_MS / 1000
                watch.add("caption", start_s, end_s=start_s + 1, box=(9, 600, 400, 40), code=code, text=text)
            writer.flush()
            cpu_s += time.process_time()
    return count / cpu_s


def one_hour(folder: Path, shots: int, captions: int, crop_bytes: int, config: SyncConfig) -> list[float]:
    """Megabytes that the kernel counts for an hour on a simulated clock, with sync on; and with closing,
    which moves what is left in the log into the database."""
    fill(folder, 30_000)  # a store that has been in use has deep trees
    maker, clock = Maker(), HandClock()
    events: list[tuple[float, float, Callable[[], object]]] = []

    def at(time_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(events, (time_s, maker.dice.random(), action))

    def begin(watch: Watch, kind: str, length_s: float) -> None:
        picture = jpeg(clock.now_s, crop_bytes if kind == "caption" else THUMBNAIL_BYTES)
        record_id = watch.add(
            kind, clock.now_s, code=maker.codes(1)[0], box=(9, 600, 400, 40), picture=picture
        )
        if kind == "caption":
            at(clock.now_s + 0.8, partial(watch.revise, record_id, text=maker.texts(1)[0]))
        at(clock.now_s + length_s, partial(watch.revise, record_id, end_s=clock.now_s + length_s))

    with Writer(folder, clock=clock) as writer, Sender(folder, config) as sender:
        writer.style_model(None, "default")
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


def measure_commands(folder: Path, server: Running, counts: list[int]) -> None:
    word, rows = Maker().words[300], []
    for count in counts:
        data = folder / str(count)
        rate = fill(data, count)
        environment = os.environ | {"EDGEKIT_TOKEN": server.device(str(count)).token}
        for arguments in (
            ["status"],
            ["list", "--newest", "--limit", 100],
            ["list", "--text", word],
            ["list", "--since", format_utc(NOON_S + count * GAP_MS / 1000 - 600)],
            ["list", "--json"],
            ["backup", folder / f"copy of {count}"],
            ["sync", "--server", server.url],
        ):
            cost = cost_of_edgekit(*arguments, "--data", data, env=environment)
            label = " ".join(map(str, arguments[: 1 if arguments[0] in ("backup", "sync") else 2]))
            rows.append([f"edgekit {label}", count, cost.wall_s, cost.cpu_s, cost.peak_mb])
        start_s, cpu_s = time.perf_counter(), time.process_time()
        salvage(data)
        rows.append(["salvage", count, time.perf_counter() - start_s, time.process_time() - cpu_s, ""])
        rows.append(["Writer, adding them", count, "", count / rate, ""])
    print_table(["Job", "Records", "s", "CPU s", "Peak MB"], sorted(rows, key=lambda row: row[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["writes", "commands"])
    parser.add_argument("--records", type=int, nargs="+", default=[1000, 50_000, 500_000])
    parser.add_argument(
        "--folder", default="/var/tmp", help="On a real disk: the kernel counts no writes to tmpfs."
    )
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder)))
        options = ["--data", folder / "server", "--device-rate", 1e6]
        url, _ = stack.enter_context(serve_command(sys.executable, "-m", "edgekit", "serve", *options))
        server = Running(url, stack.enter_context(open_database(folder / "server")))
        if "writes" in arguments.parts:
            measure_writes(folder, server)
        if "commands" in arguments.parts:
            measure_commands(folder, server, arguments.records)


if __name__ == "__main__":
    main()
