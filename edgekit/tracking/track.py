"""One line of text, from the frame on which it appeared to the one on which it went."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.boxes import Box, cut, is_vertical, scale_box, thickness, widened
from edgekit.sources.frames import Frame
from edgekit.tracking.extent import measure_ends
from edgekit.tracking.ink import Ink, Verdict
from edgekit.tracking.place import Place
from edgekit.tracking.shots import is_cut

PATIENCE_S = {Verdict.GONE: 0.03, Verdict.EDITED: 0.15}
"""How long a verdict must stand. A flash or a jerk in the picture does not split a line, but the two frames
that subtitlers leave between cues do."""
MAX_DRIFT_PX = 0.4
BEST_FRAMES = 4
KEPT_BOXES = 15
REACH = 3.0
"""How far beyond the detector's box a line may turn out to go, in character heights."""


class Seen(NamedTuple):
    """A recent frame, in grey."""

    time_s: float
    grey: np.ndarray


class _Doubt:
    """A run of frames that do not show the line, in either direction of time."""

    def __init__(self) -> None:
        self.since_s: float | None = None
        self._verdict = Verdict.SAME

    def is_settled_by(self, verdict: Verdict, time_s: float) -> bool:
        if verdict is Verdict.SAME:
            self.since_s = None
        elif self.since_s is None or (self._verdict, verdict) == (Verdict.EDITED, Verdict.GONE):
            # An edit that the line's going overtakes was too brief to be one.
            self.since_s, self._verdict = time_s, verdict
        return self.since_s is not None and abs(time_s - self.since_s) >= PATIENCE_S[self._verdict]


class Track:
    """Follows the line that a detector found in `frame`. Boxes are in the frame's full-size pixels."""

    def __init__(self, frame: Frame, box: Box) -> None:
        self.start_s = frame.time_s
        self.end_s: float | None = None
        self.frame_size = frame.size
        self.scores: list[float] = []
        """What the detector made of it each time that it looked: 0 for a miss."""
        self.second_score: float | None = None
        """What a second look made of a short line."""
        self.appeared = False
        """It came on over a picture that stayed, as only an overlay does."""
        self.uncovered = False
        """Much of it was there already, as the picture behind a caption is when that goes."""
        self.moved_in = False
        self.moved_out = False
        self.announced = False
        self.legible = False
        self.box = box
        self._boxes = [box]
        self._doubt = _Doubt()
        self._next = np.empty(0, np.uint8)
        """The first frame without it."""
        self._before: np.ndarray | None = None
        self._aim(frame)

    def _aim(self, frame: Frame) -> None:
        self._scale = np.divide(frame.size, frame.grey.shape[::-1])
        self._aimed_at = self.box
        self._place = self._place_of(self.box, frame.grey)
        # Its first and latest clear frames. The tracks share these, so they cost little.
        self._first = self._last = frame.grey
        self._ink = Ink(self._place.patch(frame.grey), self._place.layout)
        self._region = widened(self.box, REACH + 0.5, 0.4, frame.size)
        self._samples: list[tuple[float, np.ndarray]] = []

    def _place_of(self, box: Box, grey: np.ndarray, reach: float = 1.1) -> Place:
        return Place(scale_box(box, *(1 / self._scale)), (grey.shape[1], grey.shape[0]), reach)

    @property
    def missing_since_s(self) -> float | None:
        return self._doubt.since_s

    @property
    def has_ink(self) -> bool:
        return self._ink.usable

    @property
    def contrast(self) -> float:
        """The most that its strokes have stood out, in grey levels."""
        return self._ink.contrast

    @property
    def score(self) -> float:
        return max(self.scores, default=0.0)

    def add_box(self, frame: Frame, box: Box) -> None:
        """Takes in another sighting. The usual box leans to the longer ones, to lose no character."""
        if len(self._boxes) == KEPT_BOXES:
            return
        self._boxes.append(box)
        edges = np.array(self._boxes)
        edges[:, 2:] += edges[:, :2]
        edges.sort(axis=0)
        count, along = len(edges), int(is_vertical(self._aimed_at))
        usual = (edges[(count - 1) // 2] + edges[count // 2]) // 2
        usual[along], usual[along + 2] = edges[count // 3, along], edges[-1 - count // 3, along + 2]
        left, top, right, bottom = usual.tolist()
        self.box = left, top, right - left, bottom - top
        if max(self.box[2:]) > max(self._aimed_at[2:]) + 1.5 * thickness(self.box):
            place = self._place_of(self.box, frame.grey)
            if Ink(place.patch(frame.grey), place.layout).usable:
                self._aim(frame)
                self.sample(frame)

    def look_back(self, history: Sequence[Seen], not_before_s: float) -> None:
        """Finds the frame on which the line appeared. `history` ends with the frame that it was found in."""
        ink, doubt = Ink(self._place.patch(self._first), self._place.layout), _Doubt()
        first = len(history) - 1
        for index in range(first - 1, -1, -1):
            time_s, grey = history[index]
            if time_s < not_before_s:
                break
            verdict = ink.judge(self._place.patch(grey))
            if doubt.is_settled_by(verdict, time_s):
                break
            if verdict is Verdict.SAME:
                first = index
                self._first = grey if ink.strength > 0.8 * self.contrast else self._first
            elif doubt.since_s == time_s:
                first = index + 1
        self.start_s = history[first].time_s
        if first:
            self._before, onset = history[first - 1].grey, history[first].grey
            self.moved_in = self._place.is_elsewhere(history[-1].grey, self._before)
            self.uncovered = self._ink.share_in(self._place.patch(self._before)) > 0.4
            self.appeared = not self.moved_in and not is_cut(self._before, onset)

    def follow(self, frame: Frame) -> None:
        """Looks for the line in the next frame, and sets `end_s` once it has gone for good."""
        verdict = self._ink.judge(self._place.patch(frame.grey))
        if self._doubt.is_settled_by(verdict, frame.time_s):
            self.end_s = self.missing_since_s
            self.moved_out = not self.announced and self._place.is_elsewhere(self._first, self._next)
        elif verdict is Verdict.SAME:
            if not self.legible and self._ink.strength > 0.8 * self.contrast:
                self._last = frame.grey
        elif self.missing_since_s == frame.time_s:
            self._next = frame.grey

    def was_learnt_early(self, frame: Frame) -> bool:
        """Whether it was taken from the first of a fade, when most of its edges were the picture's."""
        ink = Ink(self._place.patch(frame.grey), self._place.layout)
        return ink.usable and ink.share_in(self._place.patch(self._first)) < 0.45

    def has_drifted(self) -> bool:
        first, last = self._place.patch(self._first), self._place.patch(self._last)
        # A ground that changes behind bare letters also looks like a drift, but not all along the line.
        return self._place.drifts_px(first, last, self._ink.mask)[0 if self.appeared else 2] > MAX_DRIFT_PX

    def sample(self, frame: Frame) -> None:
        """Keeps the frame's colour pixels, if the line is as clear in it as in those kept so far."""
        strength = self._ink.strength
        if len(self._samples) == BEST_FRAMES:
            if strength < 1.05 * self._samples[-1][0]:
                return
            self._samples.pop()
        self._samples.append((strength, frame.crop(self._region)))
        self._samples.sort(key=lambda sample: -sample[0])

    def settle(self) -> None:
        """Fixes the box, with its ends measured from the frames, and the picture."""
        place = self._place_of(self.box, self._first, REACH)
        before = place.patch(self._first if self._before is None else self._before)
        ends = measure_ends(before, place.patch(self._first), place.patch(self._last), place.layout)
        if ends != place.layout.columns:
            self.box = widened(scale_box(place.box_of(ends), *self._scale), 0, 0, self.frame_size)
        image, box = self.picture()
        x, y, width, height = near = widened(box, 0.5, 0.25, self._region[2:])
        self._samples = [(self.contrast, cut(image, near).copy())]
        self._region = self._region[0] + x, self._region[1] + y, width, height
        self.legible = True
        self._before = self._first = self._last = np.empty(0)  # a logo would hold these frames for ever

    def picture(self) -> tuple[np.ndarray, Box]:
        """The line and its surroundings in BGR, and the line's box within that.

        It is the mean of the best frames, which keeps the strokes and smears whatever moved behind them.
        """
        best = [crop for strength, crop in self._samples if strength >= 0.8 * self._samples[0][0]]
        mean = best[0]
        for count, crop in enumerate(best[1:], 2):
            mean = cv2.addWeighted(mean, 1 - 1 / count, crop, 1 / count, 0)
        x, y, width, height = self.box
        inside = (x - self._region[0], y - self._region[1], width, height)
        return mean, widened(inside, 0, 0, self._region[2:])
