"""Decides when the caption detector is worth running."""

from collections import deque

import cv2
import numpy as np

from edgekit.sources.frames import resized

GATE_PIXELS = 300_000
UNHURRIED_S = 0.6
"""How often to look at a picture that changes, but shows no sign of new text."""
IDLE_S = 10.0
"""How often to look at a picture that does not change at all."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_CELL = (12, 8)


def _small(grey: np.ndarray) -> np.ndarray:
    return resized(grey, (grey.shape[1] // 2, grey.shape[0] // 2)) if grey.size > GATE_PIXELS else grey


def _has_cluster(mask: np.ndarray, pixels: int) -> bool:
    """Whether `pixels` of the mask lie close together. The count is absolute, so a short line is not lost."""
    if cv2.countNonZero(mask) < pixels:
        return False
    counts = cv2.boxFilter(mask & 1, -1, _CELL, normalize=False)
    return cv2.minMaxLoc(counts)[1] >= pixels


class ChangeGate:
    """New text is a patch of sharp edges that was not there a moment ago and is now holding still.

    That opens the gate at once. Any other change opens it now and then, which is enough because the tracker
    traces whatever is found back to its first frame.
    """

    def __init__(self) -> None:
        self._checked: deque[np.ndarray] = deque(maxlen=2)
        self._looked_at: np.ndarray | None = None
        self._looked_s = 0.0

    def opens(self, time_s: float, grey: np.ndarray, previous: np.ndarray, *, forced: bool) -> bool:
        """`previous` is the frame just before `grey`."""
        small = _small(grey)
        opens = forced or self._has_changed(time_s, small) or self._has_new_strokes(small, _small(previous))
        self._checked.append(small)
        if opens:
            self._looked_at, self._looked_s = small, time_s
        return opens

    def _has_changed(self, time_s: float, small: np.ndarray) -> bool:
        waited_s = time_s - self._looked_s
        if self._looked_at is None or waited_s >= IDLE_S:
            return True
        return waited_s >= UNHURRIED_S and _has_cluster(_over(cv2.absdiff(small, self._looked_at), 12), 6)

    def _has_new_strokes(self, small: np.ndarray, previous: np.ndarray) -> bool:
        # The older check catches the end of a fade; what the detector has seen since is not new.
        new = cv2.min(cv2.absdiff(small, self._checked[0]), cv2.absdiff(small, self._looked_at))  # type: ignore[arg-type]
        if self._checked[-1] is self._looked_at:
            new = cv2.absdiff(small, self._looked_at)
        sharp = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _NEIGHBOURS)
        motion = cv2.absdiff(small, previous)
        evidence = cv2.addWeighted(cv2.min(new, sharp), 1, motion, -12, 0)
        return _has_cluster(_over(evidence, 35), 14)


def _over(image: np.ndarray, level: int) -> np.ndarray:
    return cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1]
