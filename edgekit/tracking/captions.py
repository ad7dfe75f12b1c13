"""Turns frames into captions with exact beginnings and ends.

The detector only proposes lines, a few times a second at most. Each proposal is traced back through the
recent frames to where it appeared, and then followed frame by frame by its pixels. It is announced once it
has held still and the detector has kept believing in it.
"""

from collections import deque
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgekit.boxes import Box, overlap_areas, scale_box, thickness, union
from edgekit.sources.frames import Frame
from edgekit.tracking.gate import ChangeGate, reduced
from edgekit.tracking.movers import without_movers
from edgekit.tracking.regions import Regions, continues, join_pieces, share_a_row
from edgekit.tracking.short_lines import find_spots, is_centred, is_short, second_look
from edgekit.tracking.track import Seen, Track

if TYPE_CHECKING:
    from edgekit.captions.detector import CaptionDetector

SHORTEST_S = 0.2
"""Every caption that shows this long is looked at."""
FLICKER_S = 0.15
"""Nothing shorter is a caption."""
PROVEN_S, UNPROVEN_S = 0.4, 0.9
"""How long a line must hold still: one that was seen to appear, and any other."""
LEGIBLE_S = 1.0
"""By then a line has faded in, and its best frames have been seen."""
HINT, SHORT_HINT = 0.6, 0.2
"""The share of the detector's threshold from which a box is worth following, and a short one."""
MAX_TRACKS = 48
HISTORY_S = 4.0


class Stage(Enum):
    """Each caption goes through all three, in this order."""

    BEGAN = "began"
    LEGIBLE = "legible"
    """Its best frames are in."""
    ENDED = "ended"


class Event(NamedTuple):
    stage: Stage
    track: Track


class CaptionTracker:
    """Feed it frames in order, and flush it wherever they break off."""

    def __init__(
        self, detector: "CaptionDetector", regions: Regions | None = None, *, history_bytes: int = 20 << 20
    ) -> None:
        self.looks = 0
        """How often the detector has run."""
        self._detector = detector
        self._regions = regions or Regions()
        self._history_bytes = history_bytes
        self._reset()

    def _reset(self) -> None:
        self._size = (0, 0)
        self._gate = ChangeGate()
        self._history: deque[Seen] = deque()
        self._tracks: list[Track] = []
        self._ended: deque[Track] = deque(maxlen=MAX_TRACKS)
        self._checked: deque[np.ndarray] = deque(maxlen=2)
        self._checked_s = -np.inf
        self._rows: deque[Box] = deque(maxlen=8)
        """Where the last few captions were."""
        self._look_owed = False

    @property
    def tracks(self) -> list[Track]:
        """The lines being followed, announced or not."""
        return list(self._tracks)

    @property
    def showing(self) -> list[Track]:
        return [track for track in self._tracks if track.missing_since_s is None]

    def feed(self, frame: Frame) -> list[Event]:
        events = self.flush(frame.time_s) if frame.size != self._size else []
        self._size = frame.size
        previous = self._history[-1] if self._history else Seen(frame.time_s, frame.grey)
        self._remember(frame)
        events += self._follow(frame)
        # A caption must be caught on a frame after its first, or the gate cannot see that it holds still.
        frame_s = frame.time_s - previous.time_s
        if frame.time_s - self._checked_s + 2 * frame_s > SHORTEST_S + 0.001:
            self._checked_s = frame.time_s
            events += self._check(frame, previous.grey, sparse=2 * frame_s > SHORTEST_S + 0.001)
        return events

    def flush(self, end_s: float) -> list[Event]:
        """Ends whatever still shows."""
        for track in self._tracks:
            track.end_s = end_s if track.missing_since_s is None else track.missing_since_s
        events = [event for track in self._tracks for event in self._finish(track)]
        self._reset()
        return events

    def _remember(self, frame: Frame) -> None:
        self._history.append(Seen(frame.time_s, frame.grey))
        # The budget is shared with the whole frames in flight, which a larger picture needs more of.
        room_bytes = self._history_bytes - 4 * frame.planes[0].size
        while len(self._history) > 12 and (
            len(self._history) * frame.grey.size > room_bytes
            or frame.time_s - self._history[0].time_s > HISTORY_S
        ):
            self._history.popleft()
        while self._ended and (self._ended[0].end_s or 0) < self._history[0].time_s:
            self._ended.popleft()

    def _follow(self, frame: Frame) -> list[Event]:
        events = []
        for track in list(self._tracks):
            if track not in self._tracks:
                continue
            was_missing = track.missing_since_s is not None
            track.follow(frame)
            if track.end_s is not None:
                self._tracks.remove(track)
                events += self._finish(track)
                if track.announced:
                    self._ended.append(track)
                    self._look_owed = True
            elif was_missing and track.missing_since_s is None:
                # It was a false alarm, so what was taken for its successor is the line itself.
                for other in _overlapping(track.box, self._tracks):
                    if other.start_s > track.start_s and not other.announced:
                        self._tracks.remove(other)
        return events

    def _finish(self, track: Track) -> list[Event]:
        stages = [Stage.ENDED] if track.legible else [Stage.LEGIBLE, Stage.ENDED]
        if not track.announced:
            shown_s = (track.end_s or 0) - track.start_s
            passed_by = track.moved_out and not track.appeared
            paused_briefly = track.moved_in and not track.moved_out and shown_s < PROVEN_S
            if shown_s < FLICKER_S or passed_by or paused_briefly:
                return []
            if not self._is_believed(track) or track.has_drifted():
                return []
            self._announce(track)
            stages.insert(0, Stage.BEGAN)
        if not track.legible:
            track.settle()
        return [Event(stage, track) for stage in stages]

    def _announce(self, track: Track) -> None:
        track.announced = True
        self._rows.append(track.box)

    def _is_believed(self, track: Track) -> bool:
        """The detector's word is enough, if it keeps to it. A line seen to appear needs less of it."""
        scores = sorted(track.scores, reverse=True)
        best = np.mean(scores[: (len(scores) + 1) // 2] if track.appeared else scores)
        return bool(best >= self._detector.threshold * (0.8 if track.appeared else 1))

    def _check(self, frame: Frame, previous: np.ndarray, *, sparse: bool) -> list[Event]:
        present = self.showing
        undecided = any(len(track.scores) < 2 and not track.moved_in for track in present)
        now = reduced(frame.grey)
        # When frames are far apart, each is all there is to see of a short caption.
        before = now if sparse else reduced(previous)
        earlier = self._checked[0] if self._checked else now
        self._checked.append(now)
        spots = find_spots(frame, now, before, earlier)
        if self._gate.opens(frame.time_s, now, before, earlier, forced=undecided or self._look_owed):
            self._look_owed = False
            spots += self._look(frame, present)
        self._look_again(frame, spots, present)
        events = []
        for track in list(self._tracks):
            if track.missing_since_s is not None or track.legible:
                continue
            track.sample(frame)
            shown_s = frame.time_s - track.start_s
            due = shown_s >= (PROVEN_S if track.appeared else UNPROVEN_S) and len(track.scores) >= 2
            if not track.announced and due:
                if track.has_drifted() or not any(track.scores[-3:]):
                    self._tracks.remove(track)
                elif self._is_believed(track):
                    self._announce(track)
                    events.append(Event(Stage.BEGAN, track))
            if track.announced and shown_s >= LEGIBLE_S:
                track.settle()
                events.append(Event(Stage.LEGIBLE, track))
        return events

    def _look(self, frame: Frame, present: list[Track]) -> list[Box]:
        """Runs the detector. Returns the short boxes that it only hinted at."""
        self.looks += 1
        size, threshold = self._detector.working_size(*frame.size), self._detector.threshold
        factors = frame.size[0] / size[0], frame.size[1] / size[1]
        found = [
            (scale_box(caption.box, *factors), caption.score)
            for caption in self._detector.detect(frame.bgr(size), threshold=SHORT_HINT * threshold)
        ]
        lines = join_pieces([(box, score) for box, score in found if score >= HINT * threshold])
        for track in list(present):
            if not track.announced and track.was_learnt_early(frame):
                self._drop(track, present)
        matches: dict[Track, tuple[Box, float]] = {}
        for whole, score in sorted(lines, key=lambda line: -line[1]):
            is_settled = any(track.legible for track in _overlapping(whole, present))
            box = whole if is_settled else without_movers(whole, frame.size, self._history)
            if not self._regions.admit(box, frame.size):
                continue
            owners = self._owners(box, present) or self._begin(frame, box, present)
            for track in owners:
                # One box over two tracks says nothing about the extent of either.
                own, best = matches.get(track, (box if len(owners) == 1 else track.box, score))
                matches[track] = union(own, box) if len(owners) == 1 else own, best
        for track in present:
            seen, score = matches.get(track, (None, 0.0))
            track.scores = [*track.scores[-7:], max(score, track.second_score or 0)]
            if seen and not track.legible:
                track.add_box(frame, seen)
        hints = (box for box, score in found if score < HINT * threshold)
        return [box for box in hints if is_short(box, frame.size) and is_centred(box, frame.size)]

    def _owners(self, box: Box, present: list[Track]) -> list[Track]:
        """The tracks that a line's box is a sighting of. A crumb inside it must not stand in for the line."""
        owners = []
        for track in _overlapping(box, present):
            share = track.box[2] * track.box[3] / (box[2] * box[3])
            if share < 0.35 and not track.announced:
                self._drop(track, present)
            elif share > 0.12:
                owners.append(track)
        return owners

    def _drop(self, track: Track, present: list[Track]) -> None:
        self._tracks.remove(track)
        present.remove(track)

    def _look_again(self, frame: Frame, spots: list[Box], present: list[Track]) -> None:
        """Gives short lines a second look: new ones, and those that the detector was unsure of."""
        for spot in spots[:3]:
            if self._regions.admit(spot, frame.size) and not _overlapping(spot, present):
                self._begin(frame, spot, present)
        new = [track for track in present if not track.announced and track.second_score is None]
        unsure = [track for track in new if track.score < self._detector.threshold]
        hopeful = [track for track in unsure if self._may_be_short_line(track)]
        if hopeful:
            self.looks += 1
            scores = second_look(self._detector, frame, [track.box for track in hopeful])
            for track, score in zip(hopeful, scores, strict=True):
                track.second_score = score
                track.scores = [score, score] if score else track.scores
        for track in unsure:
            if not track.scores:
                self._tracks.remove(track)

    def _may_be_short_line(self, track: Track) -> bool:
        """A second look flatters anything, so it is for what came as captions come, and is of their size."""
        if track.uncovered or not is_short(track.box, track.frame_size):
            return False
        if self._rows and not any(0.55 < track.box[3] / row[3] < 1.6 for row in self._rows):
            return False
        return track.appeared or any(share_a_row(track.box, row) for row in self._rows)

    def _begin(self, frame: Frame, box: Box, present: list[Track]) -> list[Track]:
        """Starts a track on a new box, and returns the track that the box belongs to, if any."""
        if len(self._tracks) >= MAX_TRACKS:
            return []
        track = Track(frame, box)
        if not track.has_ink:
            return []
        leaving = [other for other in self._tracks if other.missing_since_s is not None]
        before = [other for other in _overlapping(box, [*self._ended, *leaving]) if not other.moved_in]
        last = max(before, key=lambda other: other.missing_since_s or 0, default=None)
        vacated_s = (last.missing_since_s or 0) if last else -np.inf
        track.look_back(self._history, vacated_s)
        if last and last.announced and track.start_s - vacated_s < FLICKER_S:
            if track.contrast < 0.4 * last.contrast and track.appeared:
                return []  # the last of a fade
            # Centred text shifts when a word of it changes, which is not the scene moving.
            track.appeared, track.moved_in = track.appeared or track.moved_in, False
        for other in present:
            if abs(other.start_s - track.start_s) < 0.05 and continues(other.box, box, 2.0):
                return [other]
        self._tracks.append(track)
        present.append(track)
        track.sample(frame)
        return [track]


def _overlapping(box: Box, tracks: list[Track]) -> list[Track]:
    """The tracks that lie mostly inside a box, or that it lies mostly inside."""
    boxes = [track.box for track in tracks]
    shared = overlap_areas([box], boxes)[0]
    return [
        track
        for track, other, area in zip(tracks, boxes, shared, strict=True)
        if area > 0.45 * min(box[2] * box[3], other[2] * other[3]) and thickness(other) < 2.6 * thickness(box)
    ]
