"""The part of a frame in which one line is followed, and whether what is there has moved."""

import cv2
import numpy as np

from edgekit.boxes import Box, cut, is_vertical, thickness, widened
from edgekit.scaling import resized
from edgekit.sources.frames import Size
from edgekit.tracking.edges import Layout

PATCH_HEIGHT_PX = 44
"""Taller lines are followed at reduced size."""


class Place:
    """A box in the grey frames, with room for `reach` more characters at each end."""

    def __init__(self, box: Box, size: Size, reach: float) -> None:
        self.box = widened(box, 0, 0, size)
        self._size = size
        self._vertical = is_vertical(self.box)
        self._region = widened(self.box, reach, max(0.3, 4 / thickness(self.box)), size)
        self._step = -(-thickness(self.box) // PATCH_HEIGHT_PX)
        x, y = self.box[0] - self._region[0], self.box[1] - self._region[1]
        spans = [
            slice(start // self._step, max(start // self._step + 1, (start + length) // self._step))
            for start, length in ((y, self.box[3]), (x, self.box[2]))
        ]
        self.layout = Layout(*(spans[::-1] if self._vertical else spans))

    def patch(self, grey: np.ndarray) -> np.ndarray:
        return self._flat(cut(grey, self._region))

    def box_of(self, columns: slice) -> Box:
        """The box, with its ends at these columns of a patch."""
        x, y, width, height = self.box
        start, length = columns.start * self._step, (columns.stop - columns.start) * self._step
        return (
            (x, self._region[1] + start, width, length)
            if self._vertical
            else (self._region[0] + start, y, length, height)
        )

    def _flat(self, part: np.ndarray) -> np.ndarray:
        if self._step > 1:
            part = resized(part, (-(-part.shape[1] // self._step), -(-part.shape[0] // self._step)))
        return (part.T if self._vertical else part).copy()

    def drifts_px(self, first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> list[float]:
        """How far each quarter of the strokes under `mask` moved between two patches, in rising order.

        This is one Lucas-Kanade step, which is good up to about a pixel.
        """
        near = cv2.dilate(mask, np.ones((3, 3), np.uint8)).T > 0  # transposed, to go column by column
        before, after = (cv2.GaussianBlur(patch.astype(np.float32), (3, 3), 0) for patch in (first, second))
        slopes = [cv2.Sobel(before + after, -1, dx, 1 - dx, ksize=1, scale=0.25) for dx in (1, 0)]
        # The last two terms soak up a fade.
        terms = np.stack([term.T[near] for term in (*slopes, before + after, np.full_like(before, 255))], 1)
        quarters = zip(np.array_split(terms, 4), np.array_split((after - before).T[near], 4), strict=True)
        shifts = [np.linalg.lstsq(part.T @ part, part.T @ change, rcond=1e-5)[0] for part, change in quarters]
        return sorted(float(np.hypot(*shift[:2])) for shift in shifts)

    def is_elsewhere(self, here: np.ndarray, other: np.ndarray) -> bool:
        """Whether the line in the grey frame `here` shows in the frame `other`, nearby but shifted."""
        region = widened(self.box, 3, 1.5, self._size)
        around, line = (_detail(self._flat(part)) for part in (cut(other, region), cut(here, self.box)))
        # The ends are left out, since a moving line may have carried them past the frame's edge.
        trim = line.shape[1] // 5
        scores = cv2.matchTemplate(around, line[:, trim : line.shape[1] - trim], cv2.TM_CCOEFF_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        home = (self.box[0] - region[0]) / self._step, (self.box[1] - region[1]) / self._step
        home_x, home_y = home[::-1] if self._vertical else home
        return best > 0.7 and max(abs(x - trim - home_x), abs(y - home_y)) >= 1


def _detail(patch: np.ndarray) -> np.ndarray:
    return cv2.subtract(patch, cv2.blur(patch, (9, 9)), dtype=cv2.CV_32F)
