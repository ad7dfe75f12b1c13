"""Search by style among a million stored codes: that it is exact, its time against faiss, and its memory."""

from pathlib import Path

import faiss
import numpy as np

from benchmarks import inputs
from benchmarks.measure import print_table, race
from edgekit.records import CODE_BYTES, number_of
from edgekit.store import Store
from edgekit.style.index import CodeIndex
from edgekit.style.search import StyleSearch


def resident_bytes() -> int:
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("RssAnon")
    )
    return int(line.split()[1]) * 1024


def time_library(store: Store) -> None:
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


def main() -> None:
    faiss.omp_set_num_threads(1)
    with Store(inputs.store(1_000_000)) as store:
        time_library(store)


if __name__ == "__main__":
    main()
