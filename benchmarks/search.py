"""Search by style among a million stored codes, against a bare faiss scan; and the map.

python -m benchmarks.search DATA [RECORDS]

The store in the folder DATA is made on the first run, which takes a few minutes.
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import faiss
import numpy as np

from benchmarks.measure import cost_of_edgekit, print_table, race
from edgekit.records import CODE_BYTES, number_of
from edgekit.store import StorageConfig, Store, Writer
from edgekit.style.index import CodeIndex
from edgekit.style.search import StyleSearch


def fill(folder: Path, count: int) -> None:
    """Captions in a thousand styles, of which one in a hundred says "rain"."""
    random = np.random.default_rng(0)
    styles = random.normal(128, 25, (1000, CODE_BYTES))
    with Writer(folder, StorageConfig(max_mb=10_000)) as writer:
        writer.style_model(None, "default")
        watch = writer.watch_file("channel.mp4", key="channel")
        for number in range(count):
            code = (styles[number % 1000] + random.normal(0, 12, CODE_BYTES)).clip(0, 255).astype(np.uint8)
            text = None if number % 100 else "rain"
            watch.add("caption", number, end_s=number + 1, code=code.tobytes(), text=text)
        watch.finish(complete=True)


def resident_bytes() -> int:
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("RssAnon")
    )
    return int(line.split()[1]) * 1024


def time_library(store: Store) -> str:
    """Returns the id of one record."""
    numbers, codes, _ = store.codes()
    before = resident_bytes()
    index = CodeIndex()
    index.add(numbers, codes)
    bytes_each = (resident_bytes() - before) / len(index)
    bare = faiss.IndexScalarQuantizer(CODE_BYTES, faiss.ScalarQuantizer.QT_8bit_direct)
    bare.add_sa_codes(codes)
    search = StyleSearch(store)
    queries = list(codes[:: len(codes) // 20 + 1] ^ 5)
    for query in queries[:3]:
        squares = np.concatenate(
            [np.square(part.astype(np.int32) - query).sum(1) for part in np.array_split(codes, 50)]
        )
        found = numbers.searchsorted([number_of(hit.record.id) for hit in search.nearest(query.tobytes())])
        assert (squares[found] == np.sort(squares)[:10]).all(), "the search is not exact"
    rivals = {
        "Bare faiss scan": lambda query: bare.search(query[None].astype(np.float32), 10),
        "StyleSearch.nearest, with its records": lambda query: search.nearest(query.tobytes()),
        "The same, ignoring colour": lambda query: search.nearest(query.tobytes(), colour_weight=0),
    }
    times_ms = race(rivals, queries, rounds=7)
    rows = ((name, ms, ms / times_ms["Bare faiss scan"]) for name, ms in times_ms.items())
    print_table([f"Top 10 of {len(codes):,}", "ms", "Against faiss"], rows)
    print(f"\nThe index holds {bytes_each:.1f} bytes for each code.")
    return store.by_numbers(numbers[:1])[0].id


def time_commands(folder: Path, record_id: str, scratch: Path) -> None:
    cv2.imwrite(
        str(picture := scratch / "query.png"),
        cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), 150, (0, 200, 255), 9),
    )
    commands = {
        "search --like ID": ["search", "--like", record_id],
        "search --like PICTURE": ["search", "--like", picture],
        "search --like ID --text rain": ["search", "--like", record_id, "--text", "rain"],
        "search --like ID --source NAME": ["search", "--like", record_id, "--source", "channel.mp4"],
        "search --text rain": ["search", "--text", "rain"],
        "map, of 1,000": ["map", "-o", scratch / "map.jpg"],
    }
    rows = []
    for name, arguments in commands.items():
        costs = [cost_of_edgekit(*arguments, "--data", folder, "--json") for _ in range(3)]
        cost = sorted(costs, key=lambda cost: cost.wall_s)[1]
        assert all("id" in json.loads(line) for line in cost.stdout.splitlines() or ["{}"])
        rows.append((f"`{name}`", cost.wall_s, cost.cpu_s, cost.peak_mb))
    print_table(["Command", "s", "CPU s", "Peak MB"], rows)


def main(folder: Path, count: int = 1_000_000) -> None:
    faiss.omp_set_num_threads(1)
    if not folder.exists():
        fill(folder, count)
    with Store(folder) as store:
        record_id = time_library(store)
    with tempfile.TemporaryDirectory() as scratch:
        time_commands(folder, record_id, Path(scratch))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
