"""Style codes: speed against scikit-image, and accuracy.

python -m benchmarks.style STYLES [CAMERA]

STYLES has a subfolder of 400 px pictures for each style, and CAMERA the same pictures through a camera.
It needs scikit-image and the `export` extra.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import print_table, race
from benchmarks.peers import with_scikit_image
from edgekit import StyleEncoder
from edgekit.cards import find_model
from edgekit.pictures import read_picture
from edgekit_export.style.evaluation import Evaluation
from edgekit_export.style.folders import Collection

MODELS = [(model, backend) for model in ("default", "paper") for backend in ("onnx", "tflite")]


def time_library(pictures: list[np.ndarray], large: Path) -> None:
    rivals = {
        f"{model}, {backend}": StyleEncoder(model, backend=backend, threads=1).encode
        for model, backend in MODELS
    }
    times_ms = race({"scikit-image": with_scikit_image, **rivals}, pictures, rounds=5)
    rows = ((name, ms, times_ms["scikit-image"] / ms) for name, ms in times_ms.items())
    print_table(["400 px, one thread", "ms", "Times as fast"], rows)

    encoder = StyleEncoder(threads=1)
    sizes = {"Caption, 300 × 24": (300, 24), "Caption, 1400 × 90": (1400, 90), "1080p frame": (1920, 1080)}
    rows = [
        (name, race({name: encoder.encode}, [cv2.resize(picture, size) for picture in pictures[:8]])[name])
        for name, size in sizes.items()
    ]
    decodes = {
        "12-megapixel JPEG, with decoding": encoder.encode_file,
        "The same, if decoded at full size": lambda path: encoder.encode(read_picture(path).pixels),
    }
    print_table(["default, onnx", "ms"], [*rows, *race(decodes, [large]).items()])


def measure_accuracy(gallery: Collection, camera: Path | None) -> None:
    queries = {"clean": None} | ({"camera": gallery.twins_in(camera)} if camera else {})
    rows = []
    for model, backend in MODELS:
        for name, paths in queries.items():
            scores = Evaluation(find_model("style", model), gallery, paths, backend=backend).scores()
            rows.append((f"{model}, {backend}", name, *vars(scores).values()))
    print_table(["Model", "Queries", "mAP", "Precision at 1", "Triplet accuracy"], rows)


def main(folder: Path, camera: Path | None = None) -> None:
    warnings.simplefilter("ignore")
    cv2.setNumThreads(1)
    gallery = Collection.read(folder)
    pictures = [read_picture(path).pixels for path in gallery.paths[:: len(gallery.paths) // 24 + 1]]
    with tempfile.TemporaryDirectory() as scratch:
        cv2.imwrite(str(large := Path(scratch) / "large.jpg"), cv2.resize(pictures[0], (4000, 3000)))
        time_library(pictures, large)
    measure_accuracy(gallery, camera)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
