"""The edges in a grey patch, as pairs of nearby pixels of which one is much brighter than the other."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Layout:
    """Where a line lies in its patches. It runs across them."""

    rows: slice
    columns: slice

    @property
    def height(self) -> int:
        return int(self.rows.stop - self.rows.start)


class Edges:
    """The pairs within a layout that differ by more than `floor` grey levels."""

    def __init__(self, patch: np.ndarray, layout: Layout, floor: float) -> None:
        width, reach = patch.shape[1], 2 if layout.height >= 14 else 1
        inside = np.zeros(patch.shape, bool)
        inside[max(0, layout.rows.start - 1) : layout.rows.stop, layout.columns] = True
        inside[-reach:] = inside[:, -reach:] = False
        flat, firsts = patch.ravel(), []
        for offset in (reach, reach * width):
            here, there = flat[:-offset], flat[offset:]
            differences = np.maximum(here, there) - np.minimum(here, there)
            firsts.append(np.flatnonzero((differences > int(floor)) & inside.ravel()[:-offset]))
        self.first = np.concatenate(firsts)
        self.second = np.concatenate([firsts[0] + reach, firsts[1] + reach * width])
        self.columns = self.first % width
        self._steps = self._steps_in(patch)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def sizes(self) -> np.ndarray:
        """In grey levels."""
        return np.abs(self._steps)

    def held_in(self, patch: np.ndarray) -> np.ndarray:
        """How much of each edge another patch has: 1 if it is as it was, and below 0 if it is reversed."""
        return self._steps_in(patch) / self._steps

    def touch(self, mask: np.ndarray) -> np.ndarray:
        """Whether either pixel of each pair is set in a boolean mask."""
        return mask.take(self.first) | mask.take(self.second)

    def _steps_in(self, patch: np.ndarray) -> np.ndarray:
        return np.subtract(patch.take(self.first), patch.take(self.second), dtype=np.float32)


def contrast_of(patch: np.ndarray, layout: Layout) -> float:
    """How far the strokes stand out from what touches them, in grey levels."""
    inside = patch[layout.rows, layout.columns]
    return reached_by(0.12, cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def reached_by(share: float, values: np.ndarray) -> float:
    """The level that a share of the values reach. It is `np.quantile` at a tenth of the cost."""
    if not values.size:
        return 0.0
    rank = min(int(values.size * (1 - share)), values.size - 1)
    return float(np.partition(values, rank, axis=None)[rank])
