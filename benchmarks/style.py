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
from skimage import color, feature, transform

from benchmarks.measure import cost_of_edgekit, print_table, race
from edgekit import StyleEncoder
from edgekit.cards import find_model
from edgekit.pictures import read_picture
from edgekit_export.style.evaluation import Evaluation
from edgekit_export.style.folders import Collection

MODELS = [(model, backend) for model in ("default", "paper") for backend in ("onnx", "tflite")]
EDGE_BINS = [0, *(2 ** (np.arange(2, 17) / 2) - 1), np.inf]
COLOUR_BINS = [
    [-1, *np.arange(7) / 8, 2],
    [0, 1e-3, *np.arange(1, 9) / 8, 2],
    [0, 1e-3, *np.arange(1, 17) / 16, 2],
]
PATTERNS = [n for n in range(256) if (n ^ (n >> 1 | n << 7 & 255)).bit_count() <= 4]
CLASSES = sorted({min((n >> turn | n << 8 - turn) & 255 for turn in range(8)) for n in PATTERNS})


def with_scikit_image(bgr: np.ndarray) -> np.ndarray:
    """The paper's 256 values, as a user of scikit-image would write them."""
    from scipy import ndimage

    rgb = bgr[..., ::-1]
    grey = np.rint(rgb @ [0.299, 0.587, 0.114]).astype(np.uint8)
    edges, textures = [], []
    for level in range(5):
        if level:
            half = transform.rescale(grey, 0.5, order=3, mode="edge", anti_aliasing=True, preserve_range=True)
            grey = np.rint(half).astype(np.uint8)
        values = grey.astype(np.int16)
        strength = np.abs(ndimage.convolve(values, [[1, 1, 1], [1, -8, 1], [1, 1, 1]], mode="nearest"))
        edges.append(np.histogram(strength[grey < 255], EDGE_BINS)[0])
        spread = np.maximum(
            ndimage.maximum_filter(values, 3) - values, values - ndimage.minimum_filter(values, 3)
        )
        patterns = feature.local_binary_pattern(grey, 8, 1, "ror").astype(np.uint8)
        textures.append(np.bincount(patterns[spread >= 5], minlength=256)[CLASSES])
    hsv = color.rgb2hsv(rgb)
    hsv[hsv[..., 1:].min(axis=2) < 0.02, 0] = -1
    colours = [np.histogram(hsv[..., channel], bins)[0] for channel, bins in enumerate(COLOUR_BINS)]
    parts = []
    for counts, power, weight in ((edges, 0.35, 1), (textures, 0.6, 1), (colours, 0.15, 0.35)):
        raised = np.concatenate([count / max(1, count.sum()) for count in counts]) ** power
        parts.append(weight * raised / max(np.linalg.norm(raised), 1e-12))
    return np.concatenate(parts)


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


def time_commands(folder: Path, one: Path, count: int) -> None:
    commands = {
        "One picture": [one],
        f"{count:,} pictures": [folder],
        f"{count:,} pictures, one thread": [folder, "--threads", 1],
    }
    costs = {name: cost_of_edgekit("style", *arguments) for name, arguments in commands.items()}
    rows = ((name, cost.wall_s, cost.cpu_s, cost.peak_mb) for name, cost in costs.items())
    print_table(["edgekit style", "s", "CPU s", "Peak MB"], rows)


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
    time_commands(folder, gallery.paths[0], len(gallery.paths))
    measure_accuracy(gallery, camera)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
