"""Sync and the server, over HTTP on loopback: bytes on the wire, every route and command, and many devices.

python -m benchmarks.server [wire] [routes] [devices] [--sqlite N...] [--postgres N...] [--devices N]

`--postgres 1000 100000 1000000` adds the million, which takes minutes. A bare `--postgres` skips PostgreSQL.
"""

import argparse
import io
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace
from PIL import Image

from benchmarks.fleet import GAP_MS, SOURCE, START_MS, Maker, Television, batch_body, true_distances
from benchmarks.measure import cost_of_edgekit, print_table
from edgekit.cards import find_model
from edgekit.device.archive import read_manifest
from edgekit.records import format_utc, make_id
from edgekit.server.database import open_database
from edgekit.store import Writer
from edgekit.sync import wire
from tests.device.bundles import tiny_bundle, variant
from tests.server.harness import Postgres, Running, as_json, find_postgres, serve_command, sync

MODEL = find_model("style", "default").identity
BATCH_RECORDS = 2500
DEVICE_RECORDS = 10_000
"""About four hours of television. A larger database has more devices, up to `MOST_DEVICES`."""
MOST_DEVICES = 100
BUNDLE_MB = 50
QUERIES = 200
REPEATS, PATIENCE_S = 20, 0.5
"""A request is repeated so many times, or for so long."""

Column = dict[str, Any]
Requests = dict[str, list[httpx.Request]]


def place_options(folder: Path, url: str | None) -> list[object]:
    return ["--data", folder, *(["--database", url] if url else [])]


@contextmanager
def serving(folder: Path, url: str | None) -> Iterator[tuple[Running, int]]:
    """Yields the server and its process id."""
    options = [*place_options(folder, url), "--device-rate", 1e6, "--viewer-rate", 1e6]
    with (
        serve_command(sys.executable, "-m", "edgekit", "serve", *options) as (address, process),
        open_database(folder, url) as database,
    ):
        server = Running(address, database)
        with server.client:
            yield server, process.pid


def time_ms(server: Running, request: httpx.Request) -> float:
    """To the answer's last byte, which is not kept, since an export can be huge."""
    start_s = time.perf_counter()
    for _ in server.client.send(request, stream=True).raise_for_status().iter_raw():
        pass
    return (time.perf_counter() - start_s) * 1000


def median_ms(server: Running, requests: list[httpx.Request]) -> float:
    """The first request only warms up, unless it is so slow that it uses up all patience."""
    times_ms: list[float] = []
    for request in requests:
        if sum(times_ms) < PATIENCE_S * 1000 * (1 if len(times_ms) > 3 else 6):
            times_ms.append(time_ms(server, request))
    return statistics.median(times_ms[1:] or times_ms)


def jpeg_of(size: tuple[int, int]) -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)
    Image.fromarray(noise).resize(size).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def make_bundle(folder: Path) -> Path:
    key = Ed25519PrivateKey.generate()
    tiny = tiny_bundle(folder / "tiny.bundle", key)
    return variant(tiny, folder / "large.bundle", key, {"doctor.json": os.urandom(BUNDLE_MB * 10**6)})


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


class Sample:
    """A SQLite server that devices have filled, in turn and with full batches, and what to ask of it."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count, self._maker = folder, count, Maker()
        codes = np.concatenate([self._maker.codes(min(10**5, count - n)) for n in range(0, count, 10**5)])
        queries = self._maker.codes(QUERIES)
        self.likes, self.truth = [code.tobytes().hex() for code in queries], true_distances(codes, queries)
        self.devices = min(MOST_DEVICES, max(1, count // DEVICE_RECORDS))
        with serving(folder, None) as (server, _):
            fleet = [self._television(server, f"box {n}") for n in range(self.devices)]
            crop, total_ms = jpeg_of((160, 90)), 0.0
            for turn, start in enumerate(range(0, count, BATCH_RECORDS)):
                device = fleet[turn % self.devices]
                body = device.batch(codes[start : start + BATCH_RECORDS], crop)
                total_ms += time_ms(server, self._post(server, wire.BATCH_PATH, device, body))
            assert server.get("/v1/stats")["records"] == count
        self.filled_per_s = count * 1000 / total_ms
        self._record_id = make_id(fleet[0].session, 2)
        self._end_s = (START_MS + fleet[0].next_number * GAP_MS) / 1000

    def viewers_requests(self, server: Running) -> Requests:
        def get(path: str, **parameters: Any) -> list[httpx.Request]:
            """A parameter that is a list differs with each repeat."""
            each = [
                {name: value[n] if isinstance(value, list) else value for name, value in parameters.items()}
                for n in range(REPEATS)
            ]
            return [server.client.build_request("GET", path, params=one) for one in each]

        words, likes, box = self._maker.words, self.likes, "box 0"
        hour = {"since": format_utc(self._end_s - 3600), "until": format_utc(self._end_s)}
        upload = server.client.build_request("POST", "/v1/search", content=jpeg_of((1280, 720)))
        return {
            "`/`": get("/"),
            "`/web/main.js`": get("/web/main.js"),
            "`/openapi.json`": get("/openapi.json"),
            "`/healthz`": get("/healthz"),
            "`/metrics`": get("/metrics"),
            "`stats`": get("/v1/stats"),
            "`devices`": get("/v1/devices"),
            "`records`: the newest 100": get("/v1/records"),
            "`records`: the commonest words": get("/v1/records", text=words),
            "`records`: a middling word": get("/v1/records", text=words[100:]),
            "`records`: a rare word": get("/v1/records", text=words[5000:]),
            "`records`: one device's hour": get("/v1/records", device=box, **hour),
            "`records`: a source that all have": get("/v1/records", source=SOURCE),
            "`records`: a source that none has": get("/v1/records", source="absent.mp4"),
            "`records/ID`": get(f"/v1/records/{self._record_id}"),
            "`records/ID/picture`": get(f"/v1/records/{self._record_id}/picture"),
            "`search` by record": get("/v1/search", like=self._record_id),
            "`search` by a 720p JPEG": [upload] * REPEATS,
            "`search`: one device": get("/v1/search", like=likes, device=box),
            "`search`: a common word": get("/v1/search", like=likes, text=words),
            "`search`: a rarer word": get("/v1/search", like=likes, text=words[500:]),
            "`search`: without colour": get("/v1/search", like=likes, colour_weight=0),
            "`timeline`: one device's hour": get("/v1/timeline", device=box, **hour),
            "`timeline`: an hour, up to 40 devices": get("/v1/timeline", **hour),
            "`map` of 200": get("/v1/map"),
            "`export`: one device's hour, CSV": get("/v1/export", device=box, format="csv", **hour),
            "`export`: every record": get("/v1/export"),
        }

    def devices_requests(self, server: Running, bundle: Path) -> Requests:
        """These add records, so they come last, and in this order."""

        def posts(path: str, bodies: list[bytes], device: Television) -> list[httpx.Request]:
            return [self._post(server, path, device, body) for body in bodies]

        def gets(path: str) -> list[httpx.Request]:
            return [server.client.build_request("GET", path, headers=live.headers)] * REPEATS

        live, behind = self._television(server, "live"), self._television(server, "behind")
        idle = self._television(server, "idle")
        small = [live.batch(self._maker.codes(2)) for _ in range(REPEATS)]
        full = [behind.batch(self._maker.codes(BATCH_RECORDS)) for _ in range(4)]
        manifest = read_manifest(bundle)
        updates = f"/v1/updates/{manifest.board}"
        return {
            "`sync/batch`: 2 records": posts(wire.BATCH_PATH, small, live),
            "`sync/batch`: a heartbeat": posts(wire.BATCH_PATH, [idle.heartbeat()] * REPEATS, idle),
            f"`sync/batch`: {BATCH_RECORDS:,} records": posts(wire.BATCH_PATH, full, behind),
            "`sync/resume`": posts(wire.RESUME_PATH, [live.resume()] * REPEATS, live),
            "`updates/BOARD`": gets(updates),
            f"`updates/BOARD/RELEASE`: {BUNDLE_MB} MB": gets(f"{updates}/{manifest.release}"),
        }

    def _television(self, server: Running, name: str) -> Television:
        return Television(self._maker, server.device(name).token or "", MODEL)

    @staticmethod
    def _post(server: Running, path: str, device: Television, body: bytes) -> httpx.Request:
        return server.client.build_request("POST", path, content=body, headers=device.headers)


def require_every_route(server: Running, requests: Requests) -> None:
    asked = [f"{each[0].method.lower()} {each[0].url.path}" for each in requests.values()]
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            pattern = f"{method} {re.sub('{[a-z_]+}', '[^/]+', path)}"
            assert any(re.fullmatch(pattern, line) for line in asked), f"nothing times {method} {path}"


def measure_style(server: Running, sample: Sample) -> Column:
    answers = [server.client.get("/v1/search", params={"like": like}) for like in sample.likes]
    found = np.array([[hit["distance"] for hit in answer.json()["records"]] for answer in answers])
    p50, p95 = np.percentile([answer.elapsed.total_seconds() * 1000 for answer in answers], [50, 95]).tolist()
    recall = f"{(found <= sample.truth[:, -1:] + 0.001).mean():.3f}"
    return {"`search` by code": p50, "The same, p95": p95, "The same, recall at 10": recall}


def measure_server(sample: Sample, url: str | None, bundle: Path) -> Column:
    column: Column = {"Devices": sample.devices}
    for name, *rest in (("token add", "me", "--role", "viewer"), ("token list",), ("token revoke", "me")):
        cost = cost_of_edgekit(*name.split(), *rest, *place_options(sample.folder, url))
        column[f"`edgekit {name}`"] = cost.wall_s * 1000
    published = cost_of_edgekit("publish", bundle, *place_options(sample.folder, url))
    column[f"`edgekit publish`: {BUNDLE_MB} MB"] = published.wall_s * 1000
    start_s = time.perf_counter()
    with serving(sample.folder, url) as (server, pid):
        server.get("/healthz")
        column["`edgekit serve`, to its first answer"] = (time.perf_counter() - start_s) * 1000
        server.get("/v1/search", like=bytes(48).hex())
        column["`edgekit serve`, to its first search by style"] = (time.perf_counter() - start_s) * 1000
        if url:
            with server.database.reading() as connection:
                disk_bytes = connection.value("SELECT pg_database_size(current_database())")
                connection.run("CREATE EXTENSION pg_prewarm; SELECT pg_prewarm('codes_by_style')")
        else:
            disk_bytes = Path(server.database.name).stat().st_size
        column |= measure_style(server, sample)
        requests = sample.viewers_requests(server) | sample.devices_requests(server, bundle)
        require_every_route(server, requests)
        column |= {name: median_ms(server, each) for name, each in requests.items()}
        peak_kb = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return column | {
        "Records taken in, each second": BATCH_RECORDS
        * 1000
        / column[f"`sync/batch`: {BATCH_RECORDS:,} records"],
        "Disk bytes a record": disk_bytes / sample.count,
        "Peak MB of `edgekit serve`": peak_kb / 1024,
    }


def measure_routes(
    folder: Path, on_sqlite: list[int], on_postgres: list[int], postgres: Postgres | None
) -> None:
    bundle, sqlite_columns, postgres_columns = make_bundle(folder), {}, {}
    for count in sorted({*on_sqlite, *on_postgres}):
        print(f"{count:,} records", file=sys.stderr)
        sample = Sample(folder / f"{count} records", count)
        if postgres and count in on_postgres:
            url, memory_mb = postgres.new_database(), 100 + count // 1000
            moved = cost_of_edgekit(
                "move", "--data", sample.folder, "--to", url, "--index-memory-mb", memory_mb
            )
            postgres_columns[f"PostgreSQL, {count:,}"] = measure_server(sample, url, bundle) | {
                "`edgekit move`": moved.wall_s * 1000,
                "Peak MB of `edgekit move`": moved.peak_mb,
            }
        if count in on_sqlite:
            sqlite_columns[f"SQLite, {count:,}"] = measure_server(sample, None, bundle) | {
                "Records taken in each second, from empty": sample.filled_per_s
            }
    columns = sqlite_columns | postgres_columns
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = ([name, *(column.get(name, "") for column in columns.values())] for name in names)
    print_table(["Median ms, unless named", *columns], rows)


def many_devices(folder: Path, count: int, url: str | None, processes: int) -> list[Any]:
    """Real stores and real senders, all at once. Then all revise records, add more, and change servers."""
    maker, cards = Maker(), [folder / f"card {n}" for n in range(count)]
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        servers = [stack.enter_context(serving(folder / "server", url))[0] for _ in range(processes)]
        configs = [servers[0].device(card.name) for card in cards]
        for turn in range(2):
            for card in cards:
                with Writer(card) as writer:
                    writer.style_model("paper")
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
    urls = [None, *([postgres.new_database()] if postgres else [])]
    rows = (many_devices(folder / str(n), count, url, processes=2) for n, url in enumerate(urls))
    print_table(["Database", "Processes", "Devices", "Records and spans", "Held", "Identical"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["wire", "routes", "devices"])
    parser.add_argument("--sqlite", type=int, nargs="*", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--postgres", type=int, nargs="*", default=[1000, 100_000])
    parser.add_argument("--devices", type=int, default=200)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if arguments.postgres and not (programs := find_postgres()):
            print("PostgreSQL is left out: it needs postgres, with pgvector, on PATH.")
            arguments.postgres = []
        if arguments.postgres:
            postgres = stack.enter_context(Postgres(programs, "shared_buffers=2GB", "max_wal_size=4GB"))
        if "wire" in arguments.parts:
            measure_wire()
        if "routes" in arguments.parts:
            measure_routes(folder, arguments.sqlite, arguments.postgres, postgres)
        if "devices" in arguments.parts:
            measure_devices(folder / "devices", arguments.devices, postgres)


if __name__ == "__main__":
    main()
