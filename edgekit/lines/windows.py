"""The paper's detector: HBOP of square windows from integral images, and mean shift over the hits."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from edgekit.lines.design import MAX_OBJECTS, Finds
from edgekit.lines.hbop import DIRECTIONS, Voter, cell_edges

Scorer = Callable[[np.ndarray], np.ndarray]
"""From windows, as rows of x, y and side, to a logit for each label."""

_STEPS_PER_SIDE = 10
_WINDOWS_AT_ONCE = 2048
# Mean shift's reach, in window sides and in the log of the side.
_REACH, _SIZE_REACH = 0.3, 0.6
_MAX_HITS = 20_000


class Integrals:
    """One integral image for each direction, so that any cell's histogram takes four look-ups."""

    def __init__(self, voter: Voter, dark: np.ndarray) -> None:
        self.height, self.width = dark.shape
        self._sums = cv2.integral(voter.count(dark, 1), sdepth=cv2.CV_32S).reshape(-1, DIRECTIONS)

    def counts(self, windows: np.ndarray, cells: int) -> np.ndarray:
        """Votes by window, cell and direction. What lies outside the picture is blank."""
        edges = cell_edges(windows[:, 2:], cells)
        xs, ys = (windows[:, :1] + edges).clip(0, self.width), (windows[:, 1:2] + edges).clip(0, self.height)
        corners = self._sums.take(ys[:, :, None] * (self.width + 1) + xs[:, None], axis=0)
        return np.diff(np.diff(corners, axis=1), axis=2).reshape(len(windows), cells**2, DIRECTIONS)

    def hbop(self, windows: np.ndarray, cells: int) -> np.ndarray:
        counts = self.counts(windows, cells).astype(np.float32)
        counts /= np.maximum(np.einsum("ijk->ij", counts), 1)[..., None]
        return counts.reshape(len(windows), cells**2 * DIRECTIONS)

    def inked_windows(self, sizes_px: Sequence[int]) -> Iterator[np.ndarray]:
        """Batches of windows, without those whose lines are shorter than their side."""
        for side in sizes_px:
            step = max(2, round(side / _STEPS_PER_SIDE))
            xs, ys = np.meshgrid(
                *(np.arange(-step, end - side + step + 1, step) for end in (self.width, self.height))
            )
            windows = np.c_[xs.ravel(), ys.ravel(), np.full(xs.size, side)]
            windows = windows[np.einsum("ijk->i", self.counts(windows, 1)) >= side]
            for first in range(0, len(windows), _WINDOWS_AT_ONCE):
                yield windows[first : first + _WINDOWS_AT_ONCE]


def scan(integrals: Integrals, sizes_px: Sequence[int], score: Scorer) -> tuple[np.ndarray, ...]:
    """The windows that the classifier accepts, with the logit and the label's number of each."""
    hits = [(np.empty((0, 3), int), np.empty(0), np.empty(0, int))]
    for windows in integrals.inked_windows(sizes_px):
        logits = score(windows)
        rows, labels = np.nonzero(logits > 0)
        hits.append((windows[rows], logits[rows, labels], labels))
    return tuple(np.concatenate(part) for part in zip(*hits, strict=True))


def mean_shift(windows: np.ndarray, logits: np.ndarray, labels: np.ndarray) -> Finds:
    """Merges the hits of each label into modes. A mode scores 0.5 when four windows support it."""
    order = np.argsort(-logits, kind="stable")[:_MAX_HITS]
    windows, logits, labels = windows[order], logits[order], labels[order]
    points = np.c_[windows[:, :2] + windows[:, 2:] / 2, np.log(windows[:, 2])]

    def within_reach(mode: np.ndarray, others: np.ndarray) -> np.ndarray:
        gaps = (others - mode) / (_REACH * np.exp(mode[2]), _REACH * np.exp(mode[2]), _SIZE_REACH)
        return np.einsum("ij,ij->i", gaps, gaps) <= 1

    xs, ys, _ = np.ascontiguousarray(points.T)
    left = np.ones(len(points), bool)
    modes, supports = np.empty((0, 3)), []
    seeds: list[int] = []
    for seed in range(len(points)):
        if not left[seed] or len(seeds) == MAX_OBJECTS:
            continue
        mode = points[seed]
        reach = windows[seed, 2]
        around = np.flatnonzero((abs(xs - mode[0]) < reach) & (abs(ys - mode[1]) < reach))
        around = around[labels[around] == labels[seed]]
        nearby = points[around]
        for _ in range(10):
            near = around[within_reach(mode, nearby)]
            if not len(near):
                break
            left[near] = False
            before, mode = mode, logits[near] @ points[near] / logits[near].sum()
            if abs(mode - before).max() < 0.01:
                break
        if not (within_reach(mode, modes) & (labels[seeds] == labels[seed])).any():
            modes = np.vstack([modes, mode])
            seeds.append(seed)
            supports.append(len(near))
    sides, support = np.exp(modes[:, 2:]), np.array(supports)
    return Finds(np.c_[modes[:, :2] - sides / 2, sides, sides], support / (support + 4), labels[seeds])
