"""Scores detections against labelled boxes: one to one, greedily by IoU."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgekit.boxes import Boxes, ious, overlap_areas

MIN_IOU = 0.5


@dataclass(frozen=True)
class Match:
    """Indices of one picture's detections that hit and that are false, and of its boxes that were missed."""

    hits: list[int]
    false: list[int]
    missed: list[int]


def match(found: Boxes, truth: Boxes, ignored: Boxes = ()) -> Match:
    """An unmatched detection with more than half of its area inside `ignored` regions is not counted."""
    overlaps = ious(found, truth)
    pairs: dict[int, int] = {}
    candidates = np.argwhere(overlaps >= MIN_IOU).tolist()
    for row, column in sorted(candidates, key=lambda at: -overlaps[at[0], at[1]]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    false = [
        row for row in range(len(found)) if row not in pairs and _share_inside(found[row], ignored) <= 0.5
    ]
    missed = [column for column in range(len(truth)) if column not in pairs.values()]
    return Match(sorted(pairs), false, missed)


def _share_inside(box: np.ndarray | Sequence[float], regions: Boxes) -> float:
    """Cuts the box along the regions' edges, so that area where regions overlap counts once."""
    x, y, width, height = np.asarray(box, float)
    rects = np.asarray(regions, float).reshape(-1, 4)
    xs = np.unique(np.r_[x, x + width, rects[:, 0], rects[:, 0] + rects[:, 2]].clip(x, x + width))
    ys = np.unique(np.r_[y, y + height, rects[:, 1], rects[:, 1] + rects[:, 3]].clip(y, y + height))
    corners, sides = np.meshgrid(xs[:-1], ys[:-1]), np.meshgrid(np.diff(xs), np.diff(ys))
    tiles = np.stack([*corners, *sides], -1).reshape(-1, 4)
    return float(overlap_areas(tiles, rects).max(axis=1, initial=0).sum() / max(width * height, 1e-9))


@dataclass
class Tally:
    """Counts pooled over pictures."""

    hits: int = 0
    false: int = 0
    missed: int = 0
    pictures: int = 0

    def add(self, result: Match) -> None:
        self.hits += len(result.hits)
        self.false += len(result.false)
        self.missed += len(result.missed)
        self.pictures += 1

    @property
    def precision(self) -> float:
        return self.hits / max(1, self.hits + self.false)

    @property
    def recall(self) -> float:
        return self.hits / max(1, self.hits + self.missed)

    @property
    def f(self) -> float:
        return 2 * self.hits / max(1, 2 * self.hits + self.false + self.missed)
