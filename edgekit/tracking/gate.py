"""Decides when the caption detector is worth running."""

import cv2
import numpy as np

from edgekit.scaling import resized

GATE_PIXELS = 300_000
UNHURRIED_S = 0.6
"""How often to look at a picture that changes, but shows no sign of new text."""
IDLE_S = 10.0
"""How often to look at a picture that does not change at all."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_CELL = (12, 8)


def reduced(grey: np.ndarray) -> np.ndarray:
    """A grey frame at the size that the gate takes."""
    return resized(grey, (grey.shape[1] // 2, grey.shape[0] // 2)) if grey.size > GATE_PIXELS else grey


def new_strokes(now: np.ndarray, previous: np.ndarray, change: np.ndarray, level: int) -> np.ndarray:
    """A mask of the sharp edges that are part of `change`, and have held still since the `previous` frame."""
    sharp = cv2.morphologyEx(now, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    return _over(cv2.addWeighted(cv2.min(change, sharp), 1, cv2.absdiff(now, previous), -12, 0), level)


class ChangeGate:
    """New text is a patch of sharp edges that was not there a moment ago and is now holding still.

    That opens the gate at once. Any other change opens it now and then, which is enough because the tracker
    traces whatever is found back to its first frame.
    """

    def __init__(self) -> None:
        self._looked_at: np.ndarray | None = None
        self._looked_s = 0.0

    def opens(
        self, time_s: float, now: np.ndarray, previous: np.ndarray, earlier: np.ndarray, *, forced: bool
    ) -> bool:
        """`previous` is the frame just before `now`, and `earlier` one from before any fade."""
        waited_s = time_s - self._looked_s
        if not forced and self._looked_at is not None and waited_s < IDLE_S:
            unseen = cv2.absdiff(now, self._looked_at)
            if not _has_cluster(_over(unseen, 12), 6):
                return False
            # Straight after a look, new means new to the detector.
            change = unseen if waited_s < 0.25 else cv2.min(unseen, cv2.absdiff(now, earlier))
            if waited_s < UNHURRIED_S and not _has_cluster(new_strokes(now, previous, change, 35), 14):
                return False
        self._looked_at, self._looked_s = now, time_s
        return True


def _has_cluster(mask: np.ndarray, pixels: int) -> bool:
    """Whether `pixels` of the mask lie close together. The count is absolute, so a short line is not lost."""
    count = cv2.countNonZero(mask)
    if not pixels <= count < mask.size * pixels / (_CELL[0] * _CELL[1]):
        return count >= pixels
    return cv2.minMaxLoc(cv2.boxFilter(mask & 1, -1, _CELL, normalize=False))[1] >= pixels


def _over(image: np.ndarray, level: int) -> np.ndarray:
    return cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1]
