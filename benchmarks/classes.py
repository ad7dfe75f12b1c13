"""The library's classes beside their peers, on one thread, for a small input, a usual one and a large one.

Times are of one call, in ms. Peak memory is that of a process which makes only that class's calls.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import faiss
import numpy as np

from benchmarks import inputs, peers
from benchmarks.fleet import Maker
from benchmarks.measure import cost_of, print_table, race
from edgekit import CaptionDetector, LineDetector, StyleEncoder
from edgekit.lines.hbop import HbopExtractor
from edgekit.reading.reader import LineReader
from edgekit.records import CODE_BYTES
from edgekit.store import Store
from edgekit.style.search import StyleSearch

Call = Callable[[Any], object]


class Contest(NamedTuple):
    """Each rival is made for one size, and then called on each of that size's inputs."""

    sizes: Sequence[Any]
    inputs_of: Callable[[Any], Sequence[Any]]
    rivals: dict[str, Callable[[Any], Call]]


def ours(name: str, make: Callable[..., Call]) -> dict[str, Callable[[Any], Call]]:
    return {f"`{name}`, {each}": lambda _, each=each: make(backend=each) for each in ("onnx", "tflite")}


def lines_of(characters: int) -> list[np.ndarray]:
    image = np.zeros((40, 17 * characters, 3), np.uint8)
    text = ("The ferry leaves from gate 12 " * characters)[:characters]
    return [cv2.putText(image, text, (4, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)]


def reading(_: int) -> Call:
    reader = LineReader()
    return lambda image: reader.read(image, (0, 0, image.shape[1], image.shape[0]))


def bare_faiss(count: int) -> Call:
    index = faiss.IndexScalarQuantizer(CODE_BYTES, faiss.ScalarQuantizer.QT_8bit_direct)
    index.add_sa_codes(Store(inputs.store(count)).codes().codes)
    return lambda code: index.search(code[None].astype(np.float32), 10)


def searching(count: int) -> Call:
    search = StyleSearch(Store(inputs.store(count)))
    return lambda code: search.nearest(code.tobytes())


def writing(count: int) -> None:
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        inputs.fill(Path(folder), count)


def listing(count: int) -> None:
    with Store(inputs.store(100_000)) as store:
        for _ in store.records(limit=count):
            pass


CONTESTS = {
    "Frame, px": Contest(
        [(320, 180), (1280, 720), (3840, 2160)],
        inputs.frames,
        ours("CaptionDetector", lambda backend: CaptionDetector(backend=backend, threads=1).detect)
        | {
            "Peer: PP-OCRv6 small": lambda _: peers.small()[0],
            "Peer: PP-OCRv6 tiny": lambda size: peers.tiny(inputs.frames(size))[0],
        },
    ),
    "Drawing's side, px": Contest(
        [128, 400, 1280],
        inputs.drawings,
        ours("StyleEncoder", lambda backend: StyleEncoder(backend=backend, threads=1).encode)
        | {"Peer: scikit-image": lambda _: peers.with_scikit_image},
    ),
    "Page's width, px": Contest(
        [420, 1400, 4480],
        inputs.pages,
        ours("LineDetector", lambda backend: LineDetector("diagrams", backend=backend, threads=1).detect)
        | ours("HbopExtractor", lambda backend: HbopExtractor(backend=backend).encode),
    ),
    "Characters in a line": Contest([5, 30, 300], lines_of, {"`LineReader`": reading}),
    "Codes, for the top 10": Contest(
        [1000, 100_000, 1_000_000],
        lambda _: list(Maker(5).codes(10)),
        {"`StyleSearch`, with its records": searching, "Peer: a bare faiss scan": bare_faiss},
    ),
    "Records": Contest(
        [100, 1000, 10_000],
        lambda count: [count],
        {"`Writer`, in a new store": lambda _: writing, "`Store.records`": lambda _: listing},
    ),
}


def peak_mb(title: str, rival: str) -> float:
    return cost_of(sys.executable, "-m", "benchmarks.classes", "--alone", title, rival, quiet=True).peak_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", nargs=2, help=argparse.SUPPRESS)
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    if alone := parser.parse_args().alone:
        contest = CONTESTS[alone[0]]
        contest.rivals[alone[1]](contest.sizes[-1])(contest.inputs_of(contest.sizes[-1])[0])
        return
    for title, (sizes, inputs_of, rivals) in CONTESTS.items():
        times_ms = [race({name: make(n) for name, make in rivals.items()}, inputs_of(n), 5) for n in sizes]
        header = [" × ".join(f"{side:,}" for side in np.atleast_1d(size)) for size in sizes]
        rows = ([name, *(times[name] for times in times_ms), peak_mb(title, name)] for name in rivals)
        print_table([title, *header, "Peak MB"], rows)


if __name__ == "__main__":
    main()
