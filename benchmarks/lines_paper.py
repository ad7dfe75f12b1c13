"""The HBOP paper's three experiments, beside HOG, with one Real AdaBoost for both."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import print_table
from edgekit import LineDetector
from edgekit.lines.hbop import HbopExtractor, Voter, thin_lines
from edgekit.lines.ink import INK_LEVEL, darkness, resize
from edgekit.lines.windows import Integrals, mean_shift, scan
from edgekit.pictures import read_picture
from edgekit_export.lines.boosting import apply_table, are_background, boost, windows_around
from edgekit_export.lines.examples import Crops, Page, find_examples
from edgekit_export.lines.recipe import Settings, train_model
from edgekit_export.lines.scoring import score_crops
from edgekit_export.lines.sizing import MARGIN
from edgekit_export.matching import Tally, match

Describe = Callable[[np.ndarray], np.ndarray]
Split = tuple[Sequence[np.ndarray], Sequence[np.ndarray]]
"""Positives and negatives."""

SHAPE_PX, SCENE_PX = 50, 400
WINDOWS_PX = (25, 50, 75, 100, 125)


def hog(block_cells: int, size_px: int = SHAPE_PX) -> Describe:
    """5×5 cells and 9 directions, with blocks a cell apart: 225, 576 or 729 values."""
    cell = size_px // 5
    descriptor = cv2.HOGDescriptor((size_px,) * 2, (cell * block_cells,) * 2, (cell, cell), (cell, cell), 9)
    return lambda grey: descriptor.compute(resize(grey, (size_px, size_px))).ravel()


def describe_all(describe: Describe, split: Split) -> list[np.ndarray]:
    return [np.array([describe(grey) for grey in side]) for side in split]


def rates(table: np.ndarray, features: Sequence[np.ndarray]) -> tuple[float, float]:
    positives, negatives = (apply_table(table, side) for side in features)
    return float(np.mean(positives > 0)), float(np.mean(negatives <= 0))


def draw_shape(
    canvas: np.ndarray, random: np.random.Generator, is_circle: bool, sizes_px: range
) -> list[int]:
    """Draws a shape of random size at a random place, whole, and returns its box."""
    width, height = random.choice(sizes_px, 2).tolist()
    height = width if is_circle else height
    x, y = random.integers(len(canvas) - np.array([width, height])).tolist()
    if is_circle:
        cv2.circle(canvas, (x + width // 2, y + width // 2), width // 2, 0)
    else:
        cv2.rectangle(canvas, (x, y), (x + width, y + height), 0)
    return [x, y, width + 1, height + 1]


def shapes(count: int, seed: int) -> Split:
    random, canvases = np.random.default_rng(seed), np.full((2, count, SHAPE_PX, SHAPE_PX), 255, np.uint8)
    for side, is_circle in zip(canvases, (True, False), strict=True):
        for canvas in side:
            draw_shape(canvas, random, is_circle, range(20, SHAPE_PX, 2))
    return list(canvases[0]), list(canvases[1])


def circles_against_rectangles() -> dict[str, np.ndarray]:
    """The paper's tables 2 and 3. Returns the classifiers that its next experiment uses."""
    rivals = {f"HOG{values}": hog(block) for block, values in ((1, 225), (2, 576), (3, 729))}
    rivals |= {f"HBOP{8 * n * n}": HbopExtractor(cells=n, size_px=SHAPE_PX).describe for n in (3, 5, 7)}
    all_rounds, rows, tables = (5, 10, 25, 50, 100, 200, 400), [], {}
    for name, describe in rivals.items():
        training, test = describe_all(describe, shapes(700, 0)), describe_all(describe, shapes(500, 1))
        row: list[object] = [name]
        for rounds in all_rounds:
            start = time.process_time()
            table = tables[f"{name}-{rounds}"] = boost(*training, rounds)
            row.append(f"{np.mean(rates(table, test)):.3f}")
        rows.append([*row, time.process_time() - start])
    print_table(
        ["Circles against rectangles: accuracy after rounds", *map(str, all_rounds), "Boosting, s"], rows
    )
    return tables


def share_of_ring(circle: Sequence[int], box: Sequence[float]) -> float:
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    points = np.add(circle[:2], circle[2] / 2 * (1 + np.c_[np.cos(angles), np.sin(angles)])) - box[:2]
    return float(np.mean(((points >= 0) & (points <= box[2:])).all(axis=1)))


def scenes(count: int, seed: int) -> list[Page]:
    """Ten circles and ten rectangles each, overlapping as they fall."""
    random, pages = np.random.default_rng(seed), []
    for canvas in np.full((count, SCENE_PX, SCENE_PX), 255, np.uint8):
        boxes = [draw_shape(canvas, random, n < 10, range(20, 112, 2)) for n in range(20)]
        pages.append(Page(canvas, np.array(boxes[:10], float), np.zeros(10, int)))
    return pages


class WindowDetector:
    """The paper's scan and mean shift, with HOG576 or with the HBOP of `name`."""

    def __init__(self, name: str, table: np.ndarray) -> None:
        self._is_hog, self._rounds = name.startswith("HOG"), int(name.split("-")[1])
        self._table, self._voter = table, Voter()

    def _look_at(self, grey: np.ndarray) -> tuple[Integrals, Describe]:
        integrals = Integrals(self._voter, darkness(grey))
        if not self._is_hog:
            return integrals, partial(integrals.hbop, cells=round((len(self._table) / 8) ** 0.5))
        padded, describe = np.pad(grey, 32, constant_values=255), hog(2)
        return integrals, lambda windows: np.array(
            [describe(padded[y + 32 :, x + 32 :][:side, :side]) for x, y, side in windows.tolist()]
        )

    def learn_from_scenes(self, pages: Sequence[Page]) -> "WindowDetector":
        """Trains anew on circles in clutter and on random windows, then adds hard negatives."""
        random, positives, negatives = np.random.default_rng(0), [], []
        for mining in (False, True):
            for page in pages:
                integrals, describe = self._look_at(page.pixels)
                windows = random.permutation(np.vstack(list(integrals.inked_windows(WINDOWS_PX))))
                windows = windows[: 5000 if mining else 150]
                features = describe(windows[are_background(windows, page, 0)])
                negatives.append(features[apply_table(self._table, features) > 0] if mining else features)
                if not mining:
                    positives.append(describe(windows_around(page.boxes, random)))
            self._table = boost(np.vstack(positives), np.vstack(negatives), self._rounds)
        return self

    def detect(self, grey: np.ndarray) -> list[Sequence[float]]:
        integrals, describe = self._look_at(grey)
        finds = mean_shift(
            *scan(integrals, WINDOWS_PX, lambda w: apply_table(self._table, describe(w))[:, None])
        )
        return finds.boxes[finds.scores >= 0.5].tolist()


def scene_row(name: str, find: Callable[[np.ndarray], Sequence], pages: Sequence[Page]) -> list[object]:
    right, covered, tally = [], [], Tally()
    for page in pages:
        found = find(page.pixels)
        holds = np.reshape([share_of_ring(c, box) >= 0.75 for box in found for c in page.boxes], (-1, 10))
        right += holds.any(axis=1).tolist()
        covered += holds.any(axis=0).tolist()
        tally.add(match(found, page.boxes))
    return [name, len(covered), float(np.mean(right)), float(np.mean(covered)), tally.precision, tally.recall]


def shipped_row(pages: Sequence[Page]) -> list[object]:
    """Its boxes are tight, so they are given a window's margin for the paper's rule, and none for IoU."""
    detector = LineDetector("circles", threads=1)

    def find(grey: np.ndarray, margin: float = 0) -> list[Sequence[float]]:
        boxes = [found.box for found in detector.detect(grey)]
        return [
            (x - w * margin / 2, y - h * margin / 2, w * (1 + margin), h * (1 + margin))
            for x, y, w, h in boxes
        ]

    return (
        scene_row("`circles`", partial(find, margin=MARGIN - 1), pages)[:4] + scene_row("", find, pages)[4:]
    )


def circles_among_shapes(tables: dict[str, np.ndarray]) -> None:
    """The paper's table 4, where a find is right if it holds 75% of a circle; and the same finds by IoU."""
    pages, rows = scenes(50, 2), []
    for name in ("HOG576-400", "HBOP200-200", "HBOP392-400"):
        detector = WindowDetector(name, tables[name])
        # These take seconds a scene, for all their false hits.
        rows.append(scene_row(f"{name}, from lone shapes", detector.detect, pages[:5]))
        rows.append(
            scene_row(f"{name}, from scenes", detector.learn_from_scenes(scenes(20, 3)).detect, pages)
        )
    header = ["Circles", "Precision", "Recall", "Precision at IoU 0.5", "Recall at IoU 0.5"]
    print_table(["Circles among overlapping shapes", *header], [*rows, shipped_row(pages)])


def manga_eyes(folder: Path) -> None:
    """The paper's table 5, and the default method trained on the same crops."""
    training, dev = find_examples(folder / "train"), find_examples(folder / "dev")
    assert isinstance(training, Crops) and isinstance(dev, Crops)
    splits = [
        tuple(
            [read_picture(f, grey=True).pixels for f in files]
            for files in (crops.positives[""], crops.negatives)
        )
        for crops in (training, dev)
    ]

    def rivals(size: int) -> dict[str, Describe]:
        describe = hog(3, size)
        return {
            "HBOP": HbopExtractor(size_px=size).describe,
            "HOG, thinned": lambda grey: describe(thin_lines(grey, size) * np.uint8(255)),
            "HOG, binary": lambda grey: describe((darkness(grey, (size, size)) > INK_LEVEL) * np.uint8(255)),
            "HOG, grey": describe,
        }

    rows = []
    for size in (50, 100, 150, 200):
        for name, describe in rivals(size).items():
            table = boost(*describe_all(describe, splits[0]), 200)
            rows.append((name, size, *rates(table, describe_all(describe, splits[1]))))
    with tempfile.TemporaryDirectory() as model:
        train_model(training, Settings(labels=["eye"]), Path(model))
        detector = LineDetector(model, threads=1)
        scores = score_crops(detector, dev, ["eye"])[0]
    default = ("edgekit's default", detector.design.crop_px, scores["true_positive"], scores["true_negative"])
    print_table(["Manga eyes", "Size, px", "True positive", "True negative"], [*sorted(rows), default])
