"""Line art: the HBOP paper's experiments, and the page detector beside OpenCV's HOG detector.

OpenCV 5 has no HOG, so this runs on OpenCV 4:

    pip install --no-deps --target build/opencv4 'opencv-python-headless==4.*'
    PYTHONPATH=build/opencv4 python -m benchmarks.lines DIAGRAMS MANGA_EYES
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import lines_paper
from benchmarks.lines_hog import HogDetector
from benchmarks.measure import cost_of, cost_of_edgekit, print_table, race
from edgekit import LineDetector, LineObject
from edgekit.lines.hbop import HbopExtractor
from edgekit.pictures import read_picture
from edgekit_export.coco import read_coco
from edgekit_export.lines.examples import Page, read_pages
from edgekit_export.lines.scoring import PageScores

LABELS = ["event", "gateway", "task", "data_object", "data_store"]
PARTS = ("shapes", "eyes", "pages", "training", "commands")
A4_600_DPI = (7016, 4961)


def photographed(page: Page, path: Path) -> Page:
    return Page(read_picture(path, grey=True).pixels, page.boxes, page.labels)


def read_dev(diagrams: Path) -> dict[str, list[Page]]:
    dev = diagrams / "pages" / "dev"
    pictures = read_coco(dev)
    pages = list(read_pages(pictures, LABELS))
    photos = [dev / "photos" / f"{picture.path.stem}.jpg" for picture in pictures]
    return {"cleaned": pages, "photographed": list(map(photographed, pages, photos))}


def f_by_label(pages: Sequence[Page], found: Sequence[list[LineObject]], least: float = 0) -> list[float]:
    scores = PageScores(LABELS)
    for page, objects in zip(pages, found, strict=True):
        scores.add(page, [o for o in objects if o.score >= least])
    return [tally.f for tally in scores.tallies.values()]


def rows_of(name: str, detector: LineDetector, dev: dict[str, list[Page]]) -> list[list[object]]:
    return [
        [name, kind, *f_by_label(pages, [detector.detect(page.pixels) for page in pages])]
        for kind, pages in dev.items()
    ]


def pages_beside_hog(diagrams: Path) -> None:
    dev, training = read_dev(diagrams), list(read_pages(read_coco(diagrams / "pages" / "train"), LABELS))
    detectors = {name: LineDetector("diagrams", backend=name, threads=1) for name in ("onnx", "tflite")}
    rows = [
        row for name, detector in detectors.items() for row in rows_of(f"`diagrams`, {name}", detector, dev)
    ]
    rivals = {f"`diagrams`, {name}, five labels": detector.detect for name, detector in detectors.items()}
    for cell_px in (4, 6):
        peers = [HogDetector(label, cell_px) for label in LABELS[:2]]
        for number, peer in enumerate(peers):
            peer.train(training, number)
        for kind, pages in dev.items():
            found = [[o for peer in peers for o in peer.detect(page.pixels)] for page in pages]
            best = np.max([f_by_label(pages, found, least) for least in np.arange(0.4, 0.95, 0.02)], axis=0)
            rows.append(
                [f"HOG, {cell_px} px cells, at its best threshold", kind, *best[:2].tolist(), "", "", ""]
            )
        rivals[f"HOG, {cell_px} px cells, one label"] = peers[0].scan
    print_table(["F at IoU 0.5", "Dev pages", *LABELS], rows)
    times_ms = race(rivals, [page.pixels for page in dev["photographed"][::3]])
    ours_ms = next(iter(times_ms.values()))
    print_table(
        ["A 1,400 px page, one thread", "ms", "Ratio"], [(n, t, t / ours_ms) for n, t in times_ms.items()]
    )


def training(diagrams: Path) -> None:
    dev, rows, costs = read_dev(diagrams), [], []
    for method, labels in (("default", []), ("paper", ["--label=event", "--label=gateway"])):
        with tempfile.TemporaryDirectory() as model:
            arguments = diagrams / "pages" / "train", "-o", model, "--method", method, *labels
            cost = cost_of(sys.executable, "-m", "edgekit_export", "train", "lines", *arguments)
            detector = LineDetector(model, threads=1)
            page_ms = race({method: detector.detect}, [page.pixels for page in dev["photographed"][::6]], 1)[
                method
            ]
            costs.append((method, cost.wall_s, cost.peak_mb, page_ms))
            rows += [row[:4] for row in rows_of(method, detector, dev)]
    print_table(["Training on the pages", "s", "Peak MB", "Its detector, ms a page"], costs)
    print_table(["F after that training", "Dev pages", *LABELS[:2]], rows)


def commands(diagrams: Path) -> None:
    photos = diagrams / "pages" / "dev" / "photos"
    files = sorted(photos.iterdir())
    with tempfile.TemporaryDirectory() as folder:
        inputs = {"one page": files[0], f"{len(files)} pages": photos}
        for ending in ("jpg", "png"):
            path = inputs[f"A4 at 600 dpi, colour {ending}"] = Path(folder) / f"page.{ending}"
            Image.open(files[0]).resize(A4_600_DPI).convert("RGB").save(path, compress_level=1)
        rows = []
        for command in (["hbop"], ["lines", "--model", "diagrams"]):
            for name, path in inputs.items():
                cost = cost_of_edgekit(*command, path, "--json")
                rows.append((f"`edgekit {command[0]}`", name, cost.wall_s, cost.peak_mb))
    print_table(["Command, with start-up", "Input", "s", "Peak MB"], rows)
    views = [cv2.resize(read_picture(file).pixels, (640, 360)) for file in files]
    times_ms = race({name: HbopExtractor(backend=name).encode for name in ("onnx", "tflite")}, views)
    print_table(["HBOP of a 640×360 frame", "ms"], times_ms.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "diagrams", type=Path, help="holds pages/train and pages/dev, the latter with photos/"
    )
    parser.add_argument(
        "manga_eyes", type=Path, help="holds train and dev, each with positive/ and negative/"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    if not hasattr(cv2, "HOGDescriptor"):
        parser.error("this OpenCV has no HOG; --help shows how to get one that has")
    cv2.setNumThreads(1)
    parts = {
        "shapes": lambda: lines_paper.circles_among_shapes(lines_paper.circles_against_rectangles()),
        "eyes": lambda: lines_paper.manga_eyes(arguments.manga_eyes),
        "pages": lambda: pages_beside_hog(arguments.diagrams),
        "training": lambda: training(arguments.diagrams),
        "commands": lambda: commands(arguments.diagrams),
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
