"""One line of text, from the frame on which it appeared to the one on which it went."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.boxes import Box, scale_box
from edgekit.sources.frames import Frame
from edgekit.tracking.ink import Ink
from edgekit.tracking.place import Place, is_vertical, thickness, widened
from edgekit.tracking.shots import is_cut

GRACE_S = 0.07
"""A line must stay changed this long to have ended. A flash or one damaged frame does not split it."""
MAX_DRIFT_PX = 0.4
BEST_FRAMES = 5
KEPT_BOXES = 15


class Seen(NamedTuple):
    """A recent frame, in grey."""

    time_s: float
    grey: np.ndarray


class Track:
    """Follows the line that a detector found in `frame`. Boxes are in the frame's full-size pixels."""

    def __init__(self, frame: Frame, box: Box) -> None:
        self.start_s = frame.time_s
        self.frame_size = frame.size
        self.missing_since_s: float | None = None
        self.end_s: float | None = None
        self.scores: list[float] = []
        """What the detector made of it each time that it looked: 0 for a miss."""
        self.appeared = False
        """It came on over a picture that stayed, as only an overlay does."""
        self.moved_in = False
        self.moved_out = False
        self.announced = False
        self.legible = False
        self._boxes = [box]
        self._aim(frame, box)

    def _aim(self, frame: Frame, box: Box) -> None:
        height, width = frame.grey.shape
        self._aimed_at = box
        self._place = Place(scale_box(box, width / frame.size[0], height / frame.size[1]), (width, height))
        self._first = self._last = self._place.patch(frame.grey)
        self._last_grey = frame.grey
        self._ink = Ink(self._first, self._place.layout)
        self._region = widened(box, 2, 0.6, frame.size)
        self._samples: list[tuple[float, np.ndarray]] = []

    @property
    def has_ink(self) -> bool:
        return bool(self._ink.strokes)

    @property
    def strength(self) -> float:
        """The most that its strokes have stood out, in grey levels."""
        return max(strokes.strength for strokes in self._ink.strokes)

    @property
    def score(self) -> float:
        return max(self.scores, default=0.0)

    @property
    def box(self) -> Box:
        """The detector's usual box. Lengthwise it leans to the longer ones, so as to lose no character."""
        edges = np.array(self._boxes)
        edges[:, 2:] += edges[:, :2]
        edges.sort(axis=0)
        count = len(edges)
        box = (edges[(count - 1) // 2] + edges[count // 2]) // 2
        along = int(is_vertical(self._aimed_at))
        box[along], box[along + 2] = edges[count // 3, along], edges[-1 - count // 3, along + 2]
        return int(box[0]), int(box[1]), int(box[2] - box[0]), int(box[3] - box[1])

    def add_box(self, frame: Frame, box: Box) -> None:
        if len(self._boxes) == KEPT_BOXES:
            return
        self._boxes.append(box)
        usual = self.box
        if max(usual[2:]) > max(self._aimed_at[2:]) + 1.5 * thickness(usual):
            before = dict(vars(self))
            self._aim(frame, usual)
            if not self.has_ink:
                vars(self).update(before)
            self.sample(frame)

    def look_back(self, history: Sequence[Seen], not_before_s: float) -> None:
        """Finds the frame on which the line appeared. `history` ends with the frame that it was found in."""
        ink = Ink(self._first, self._place.layout)
        first = len(history) - 1
        for index in range(first - 1, -1, -1):
            if history[index].time_s < not_before_s:
                break
            patch = self._place.patch(history[index].grey)
            if ink.shows_in(patch):
                first = index
                if ink.strength > 0.8 * self._ink.strength:
                    self._first = patch
            elif history[first - 1].time_s - history[index].time_s >= GRACE_S:
                break
        self.start_s = history[first].time_s
        if first:
            before, onset = history[first - 1].grey, history[first].grey
            self.moved_in = self._place.is_elsewhere(onset, before)
            self.appeared = not self.moved_in and not is_cut(before, onset)

    def follow(self, frame: Frame) -> None:
        """Looks for the line in the next frame, and sets `end_s` once it has gone for good."""
        patch = self._place.patch(frame.grey)
        if self._ink.shows_in(patch):
            self.missing_since_s = None
            self._last_grey = frame.grey
            if not self.announced and self._ink.strength > 0.8 * self.strength:
                self._last = patch
        elif self.missing_since_s is None:
            self.missing_since_s = frame.time_s
            self._next_grey = frame.grey
        elif frame.time_s - self.missing_since_s >= GRACE_S:
            self.end_s = self.missing_since_s
            self.moved_out = self._place.is_elsewhere(self._last_grey, self._next_grey)

    def has_drifted(self) -> bool:
        return self._place.drift_px(self._first, self._last, self._ink.strokes[-1].mask) > MAX_DRIFT_PX

    def sample(self, frame: Frame) -> None:
        """Keeps the frame's colour pixels, if the line is as clear in it as in those kept so far."""
        strength = self._ink.strength
        if len(self._samples) == BEST_FRAMES:
            if strength < 1.05 * self._samples[-1][0]:
                return
            self._samples.pop()
        self._samples.append((strength, frame.crop(self._region)))
        self._samples.sort(key=lambda sample: -sample[0])

    def picture(self) -> tuple[np.ndarray, Box]:
        """The line and its surroundings in BGR, and the line's box within that.

        It is the mean of the best frames, which keeps the strokes and smears whatever moved behind them.
        """
        best = [crop for strength, crop in self._samples if strength >= 0.8 * self._samples[0][0]]
        mean = (np.sum(best, axis=0, dtype=np.uint16) // len(best)).astype(np.uint8)
        x, y, width, height = self.box
        inside = (x - self._region[0], y - self._region[1], width, height)
        return mean, widened(inside, 0, 0, self._region[2:])
