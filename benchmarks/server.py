"""Sync and the server, over HTTP on loopback: bytes on the wire, intake, many devices, and search.

python -m benchmarks.server [wire] [search] [devices] [--records N] [--devices N] [--no-postgres]
"""

import argparse
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image

from benchmarks.fleet import GAP_MS, START_MS, Maker, batch_body, span_row
from benchmarks.measure import cost_of_edgekit, print_table
from edgekit.cards import find_model
from edgekit.records import format_utc
from edgekit.server.database import open_database
from edgekit.store import Writer
from edgekit.sync import wire
from tests.server.harness import Postgres, Running, as_json, find_postgres, serve_command, sync

MODEL = find_model("style", "default").identity
BATCH_RECORDS = 2500
QUERIES = 200


class Process(Running):
    pid: int

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def post(self, token: str, body: bytes) -> None:
        response = self.client.post(
            wire.BATCH_PATH, content=body, headers={"Authorization": f"Bearer {token}"}
        )
        assert not wire.unpack(response.raise_for_status().content, wire.Receipt).refused


@contextmanager
def serving(folder: Path, url: str | None) -> Iterator[Process]:
    options = [
        "--data",
        folder,
        "--device-rate",
        1e6,
        "--viewer-rate",
        1e6,
        *(["--database", url] if url else []),
    ]
    with (
        serve_command(sys.executable, "-m", "edgekit", "serve", *options) as (address, process),
        open_database(folder, url) as database,
    ):
        server = Process(address, database)
        server.pid = process.pid
        with server.client:
            yield server


def measure_wire() -> None:
    maker, rows = Maker(), []
    for name, text in (("code, box and times", False), ("television, with text", True)):
        sizes = []
        for count in (1, 10, 100, BATCH_RECORDS):
            codes = maker.dice.integers(0, 256, (count, 48), np.uint8)  # the least compressible
            records = list(maker.rows(2**62 + 1, 5_000_000, codes, MODEL, text=text))
            sizes.append(len(batch_body(2**62 + 1, 5_000_000, records)) / count)
        rows.append([name, *sizes])
    print_table(["Bytes a record, in a batch of", "1", "10", "100", f"{BATCH_RECORDS:,}"], rows)


def take_in(server: Process, codes: np.ndarray, devices: int, name: str) -> list[Any]:
    """Devices take turns with full batches. Only the requests are timed, not the making of them."""
    maker, wall_s, cpu_s = Maker(1), 0.0, server.cpu_s()
    tokens = [server.device(f"{name} {n}").token for n in range(devices)]
    sessions = [int.from_bytes(os.urandom(7), "big") for _ in tokens]
    for index, start in enumerate(range(0, len(codes), BATCH_RECORDS)):
        turn, device = divmod(index, devices)
        first = turn * BATCH_RECORDS + 2
        rows = list(
            maker.rows(sessions[device], first, codes[start : start + BATCH_RECORDS], MODEL, text=True)
        )
        rows.append(span_row(sessions[device], 1, turn + 1, (first + BATCH_RECORDS) * GAP_MS))
        body = batch_body(sessions[device], turn * (BATCH_RECORDS + 1), rows)
        start_s = time.perf_counter()
        server.post(tokens[device], body)
        wall_s += time.perf_counter() - start_s
    return [len(codes), len(codes) / wall_s, len(codes) / (server.cpu_s() - cpu_s)]


def take_in_live(server: Process, count: int = 500) -> list[Any]:
    """What a running device sends: a record or two, and its span again."""
    maker, token = Maker(2), server.device(f"live {os.urandom(4).hex()}").token
    session = int.from_bytes(os.urandom(7), "big")
    bodies = [
        batch_body(
            session,
            3 * n,
            [
                *maker.rows(session, 2 * n + 2, maker.codes(2), "live-00000000", text=True),
                span_row(session, 1, n + 1, n),
            ],
        )
        for n in range(count)
    ]
    start_s, cpu_s = time.perf_counter(), server.cpu_s()
    for body in bodies:
        server.post(token, body)
    return [count, count / (time.perf_counter() - start_s), count / (server.cpu_s() - cpu_s)]


def true_distances(codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The ten smallest distances from each query, by brute force. float32 holds these integers exactly."""
    targets, best = queries.astype(np.float32) - 128, np.full((len(queries), 10), np.inf, np.float32)
    for start in range(0, len(codes), 50_000):
        part = codes[start : start + 50_000].astype(np.float32) - 128
        squares = np.square(part).sum(axis=1) - 2 * targets @ part.T
        best = np.partition(np.hstack([best, squares]), 9, axis=1)[:, :10]
    return np.sqrt(np.sort(best, axis=1) + np.square(targets).sum(axis=1, keepdims=True))


def time_queries(server: Process, queries: np.ndarray, truth: np.ndarray, name: str) -> None:
    words, hexes = Maker().words, [query.tobytes().hex() for query in queries]
    hour = {"since": format_utc(START_MS / 1000 + 600), "until": format_utc(START_MS / 1000 + 4200)}
    upload = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)).resize(
        (1280, 720)
    ).save(upload, "JPEG")

    def get(path: str, **parameters: Any) -> Any:
        return server.client.get(path, params=parameters)

    calls: dict[str, tuple[int, Callable[[int], Any]]] = {
        "style": (QUERIES, lambda n: get("/v1/search", like=hexes[n])),
        "style, by a 720p JPEG": (20, lambda n: server.client.post("/v1/search", content=upload.getvalue())),
        "style, one device": (20, lambda n: get("/v1/search", like=hexes[n], device="box 0")),
        "style, with a word": (20, lambda n: get("/v1/search", like=hexes[n], text=words[500 + n])),
        "newest 100": (20, lambda n: get("/v1/records")),
        "a rare word": (20, lambda n: get("/v1/records", text=words[5000 + n])),
        "a common word": (10, lambda n: get("/v1/records", text=words[n])),
        "one device, one hour": (20, lambda n: get("/v1/records", device="box 0", **hour)),
        "timeline of an hour": (5, lambda n: get("/v1/timeline", **hour)),
        "map of 200": (3, lambda n: get("/v1/map")),
        "export of one device's hour": (5, lambda n: get("/v1/export", device="box 0", format="csv", **hour)),
        "stats": (20, lambda n: get("/v1/stats")),
        "devices": (20, lambda n: get("/v1/devices")),
    }
    rows = []
    for label, (count, call) in calls.items():
        call(0).raise_for_status()
        times_ms, answers, cpu_s = [], [], server.cpu_s()
        for n in range(count):
            start_s = time.perf_counter()
            answers.append(call(n).raise_for_status())
            times_ms.append((time.perf_counter() - start_s) * 1000)
        cpu_ms, recall = (server.cpu_s() - cpu_s) * 1000 / count, ""
        if label == "style":
            found = np.array([[hit["distance"] for hit in answer.json()["records"]] for answer in answers])
            recall = f"{(found <= truth[:, -1:] + 0.001).mean():.3f}"
        rows.append([label, *map(float, np.percentile(times_ms, [50, 95])), cpu_ms, recall])
    print_table([f"Query on {name}", "p50 ms", "p95 ms", "CPU ms in edgekit", "recall@10"], rows)


def measure_search(folder: Path, count: int, postgres: Postgres | None) -> None:
    maker = Maker()
    codes = np.concatenate([maker.codes(min(100_000, count - done)) for done in range(0, count, 100_000)])
    queries = maker.codes(QUERIES)
    truth = true_distances(codes, queries)
    intake_header = ["Intake", "Count", "A second", "A CPU second in edgekit"]
    with serving(folder, None) as server:
        rows = [["SQLite, records in full batches", *take_in(server, codes, 100, "box")]]
        print_table(intake_header, [*rows, ["SQLite, live batches", *take_in_live(server)]])
    start_s = time.perf_counter()
    with serving(folder, None) as server:
        server.get("/v1/search", like=bytes(48).hex())
        first_s, first_cpu_s = time.perf_counter() - start_s, server.cpu_s()
        time_queries(server, queries, truth, f"SQLite, {count:,} records")
        disk_bytes = (folder / "server.db").stat().st_size
        print_table(
            ["SQLite", "Start to first search, s", "CPU s", "Peak MB", "Disk bytes a record"],
            [[count, first_s, first_cpu_s, server.memory_mb(), disk_bytes / count]],
        )
    if not postgres:
        return
    url = postgres.new_database()
    moved = cost_of_edgekit("move", "--data", folder, "--to", url, "--index-memory-mb", 100 + count // 1000)
    with serving(folder, url) as server:
        with server.database.reading() as connection:
            disk_bytes = connection.value("SELECT pg_database_size(current_database())")
            index_bytes = connection.value("SELECT pg_relation_size('codes_by_style')")
            connection.run("CREATE EXTENSION pg_prewarm; SELECT pg_prewarm('codes_by_style')")
        print_table(
            ["PostgreSQL", "Move, s", "Disk bytes a record", "Of which the style index"],
            [[count, moved.wall_s, disk_bytes / count, index_bytes / count]],
        )
        time_queries(server, queries, truth, f"PostgreSQL, {count:,} records")
        rows = [["PostgreSQL, records in full batches", *take_in(server, maker.codes(10_000), 2, "more")]]
        print_table(intake_header, [*rows, ["PostgreSQL, live batches", *take_in_live(server)]])


def many_devices(folder: Path, count: int, url: str | None, processes: int) -> list[Any]:
    """Real stores and real senders, all at once. Then all revise records, add more, and change servers."""
    maker, cards = Maker(), [folder / f"card {n}" for n in range(count)]
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        servers = [stack.enter_context(serving(folder / "server", url)) for _ in range(processes)]
        configs = [servers[0].device(card.name) for card in cards]
        for turn in range(2):
            for card in cards:
                with Writer(card) as writer:
                    writer.style_model(None, "paper")
                    for record in as_json(card)[::5]:
                        writer.revise(record["id"], text="revised")
                    watch = writer.watch_live("hdmi", time.monotonic())
                    for n, (code, text) in enumerate(zip(maker.codes(20), maker.texts(20), strict=True)):
                        watch.add("caption", n, end_s=n + 1, box=(n, 600, 400, 40), code=code, text=text)
            spread = [replace(c, server=servers[(n + turn) % processes].url) for n, c in enumerate(configs)]
            list(pool.map(sync, cards, spread, [600] * count))
        expected, held = as_json(*cards), servers[-1].held()
    same = "yes" if held == expected else "NO"
    return ["PostgreSQL" if url else "SQLite", processes, count, len(expected), len(held), same]


def measure_devices(folder: Path, count: int, postgres: Postgres | None) -> None:
    cases = [(None, 1), (None, 2), *([(postgres.new_database(), n) for n in (1, 2)] if postgres else [])]
    rows = (many_devices(folder / str(n), count, *case) for n, case in enumerate(cases))
    print_table(["Database", "Processes", "Devices", "Records and spans", "Held", "Identical"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["wire", "search", "devices"])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--devices", type=int, default=200)
    parser.add_argument("--no-postgres", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if not arguments.no_postgres:
            programs = find_postgres() or sys.exit("needs postgres, with pgvector, on PATH; or --no-postgres")
            postgres = stack.enter_context(Postgres(programs, "shared_buffers=2GB", "max_wal_size=4GB"))
        if "wire" in arguments.parts:
            measure_wire()
        if "search" in arguments.parts:
            measure_search(folder / "search", arguments.records, postgres)
        if "devices" in arguments.parts:
            measure_devices(folder / "devices", arguments.devices, postgres)


if __name__ == "__main__":
    main()
