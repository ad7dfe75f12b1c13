"""Finds the views of a video: what it shows between one cut, page turn or long pan and the next."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgekit.scaling import resized
from edgekit.sources.frames import Frame

CUT = 0.4
"""Unrelated pictures are about 0.9 apart."""
NEW_VIEW = 0.55
STILL = 0.12
FAINT = 8
"""Grey levels. A smaller change may be noise or flicker."""
SETTLE_S = 0.3
RESTLESS_S = 2.0
"""After a cut, a view that never comes to rest is taken as it is after this long."""
CHECK_S = 0.15
SLIDE_S = 0.9
"""A frame that is held this long has settled by itself."""


def _thumbnail(plane: np.ndarray, width: int) -> np.ndarray:
    # Sampling first makes this cheap enough for every frame; averaging afterwards removes the noise.
    sampled = cv2.resize(plane, (4 * width, 9 * width // 4), interpolation=cv2.INTER_NEAREST)
    return resized(sampled, (width, 9 * width // 16))


def distance(first: np.ndarray, second: np.ndarray, faint: float = FAINT) -> float:
    """How much two thumbnails differ, as a share of their own contrast: pale pages differ as photos do."""
    difference = cv2.absdiff(first, second)
    if np.count_nonzero(difference > faint) < 0.14 * difference.size:  # a caption, a clock or a pointer
        return 0.0
    spread = np.hypot(cv2.meanStdDev(first)[1].item(), cv2.meanStdDev(second)[1].item())
    return float(cv2.norm(difference) / np.sqrt(difference.size) / (spread + faint))


def _has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    """A dim picture, or an HDR one with its flat coding, moves by fewer grey levels at the same pace.

    Cuts get no such allowance, or a flicker on a bare wall would be one.
    """
    faint = min(max(cv2.meanStdDev(after)[1].item() / 6, 3), FAINT)
    return distance(before, after, faint) > STILL


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two grey frames show different scenes."""
    return distance(_thumbnail(before, 48), _thumbnail(after, 48)) > CUT


@dataclass(eq=False)
class Shot:
    start_s: float
    end_s: float | None = None


class ShotTracker:
    """`feed` returns a shot when its view has settled on that frame, and the same shot when it has ended."""

    def __init__(self) -> None:
        self._shot: Shot | None = None
        self._view: list[np.ndarray] = []
        self._previous: np.ndarray | None = None
        self._moved = 0.0
        self._checked: np.ndarray | None = None
        self._checked_s = self._still_since_s = 0.0
        self._cut_s: float | None = None
        """When the last cut was, until the view after it has been dealt with."""
        self._left_s: float | None = None
        """When the first of those cuts was."""

    def feed(self, frame: Frame) -> list[Shot]:
        now_s, small = frame.time_s, _thumbnail(frame.grey, 48)
        moved = np.inf if self._previous is None else distance(self._previous, small)
        # In a whip pan every frame is far from the last, and none is a cut.
        is_slide = frame.end_s - now_s > SLIDE_S
        is_new, self._moved = moved > max(CUT, 0 if is_slide else 2 * self._moved), min(moved, 1)
        if is_new:
            self._cut_s = self._still_since_s = self._checked_s = now_s
            self._left_s = now_s if self._left_s is None else self._left_s
            self._checked = small
        self._previous = small
        if is_new and is_slide:
            return self._settle(frame, small)
        if now_s - self._checked_s < CHECK_S or self._checked is None:
            return []
        if _has_moved(self._checked, small):
            self._still_since_s = now_s
        self._checked, self._checked_s = small, now_s
        if self._cut_s is None:
            settled = now_s - self._still_since_s >= 2 * SETTLE_S
            if not settled or (self._shot and now_s - self._shot.start_s < RESTLESS_S):
                return []
        elif now_s - self._still_since_s < SETTLE_S and now_s - self._cut_s < RESTLESS_S:
            return []
        return self._settle(frame, small)

    def _settle(self, frame: Frame, small: np.ndarray) -> list[Shot]:
        view = [small, *(_thumbnail(plane, 16) for plane in frame.planes[1:])]
        cut_s, left_s, self._cut_s, self._left_s = self._cut_s, self._left_s, None, None
        if self._view and max(map(distance, self._view, view)) <= (NEW_VIEW if cut_s is None else CUT):
            return []
        self._view = view
        start_s = cut_s
        if start_s is None:  # it got here by a dissolve or a pan, which may never have counted as moving
            start_s = left_s = max(self._still_since_s, frame.time_s - 2 * SETTLE_S)
        changes = self.flush(start_s if left_s is None else left_s)
        if small.max() > 32:  # black is no view
            self._shot = Shot(start_s)
            changes.append(self._shot)
        return changes

    def flush(self, end_s: float) -> list[Shot]:
        shot, self._shot = self._shot, None
        if shot is None:
            return []
        shot.end_s = end_s
        return [shot]
