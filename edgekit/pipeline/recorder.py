"""Turns the frames of one source into caption and shot records."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

import numpy as np

from edgekit.boxes import Box
from edgekit.pipeline.errands import Errands
from edgekit.pipeline.models import Models
from edgekit.reading.reader import SourceReader
from edgekit.sources.frames import Frame
from edgekit.store import Watch
from edgekit.tracking.captions import CaptionTracker, Event, Stage
from edgekit.tracking.shots import Shot, ShotTracker
from edgekit.tracking.track import Track

VIEW_PX = 640

Marker = Callable[[Frame, list[Box]], None]
"""Gets a frame, and the boxes of the new captions that show on it."""


class Recorder:
    """`feed` it frames, `interrupt` it where they break off, and `close` it."""

    def __init__(self, models: Models, watch: Watch, *, live: bool, mark: Marker | None = None) -> None:
        self._models, self._watch, self._live, self._mark = models, watch, live, mark
        self._reader = models.reader and SourceReader(models.reader)
        self._errands = Errands()
        self._captions = models.detector and CaptionTracker(models.detector, models.regions)
        self._shots = ShotTracker()
        self._ids: dict[Track | Shot, str] = {}
        self._described: dict[Track, tuple[Box, float]] = {}
        self._last: Frame | None = None
        self._last_seen: dict[Track, Frame] = {}

    def feed(self, frame: Frame) -> None:
        self._last = frame
        self._watch.advance(frame.time_s)
        for shot in self._shots.feed(frame):
            self._record_shot(shot, frame)
        if self._captions:
            self._record_captions(self._captions.feed(frame), frame)

    def interrupt(self) -> None:
        """Ends all that shows, with the last frame."""
        if self._last:
            self._watch.advance(self._last.end_s)
            self._flush(self._last.end_s)
        self._errands.wait()

    def close(self) -> None:
        try:
            self.interrupt()
        finally:
            self._errands.close()

    def _flush(self, end_s: float) -> None:
        last, self._last = self._last, None
        assert last
        for shot in self._shots.flush(end_s):
            self._record_shot(shot, last)
        self._shots = ShotTracker()
        if self._captions:
            self._record_captions(self._captions.flush(end_s), last)

    def _record_shot(self, shot: Shot, frame: Frame) -> None:
        if shot not in self._ids:
            scale = min(1, VIEW_PX / max(frame.size))
            view = frame.bgr((max(1, round(frame.size[0] * scale)), max(1, round(frame.size[1] * scale))))
            fields = self._models.describe_view(view) | self._models.describe_lines(view)
            self._ids[shot] = self._watch.add("shot", shot.start_s, **fields)
            if self._models.lines and not (self._live and self._errands.swamped):
                self._errands.add(partial(self._find_objects, self._ids[shot], frame))
        if shot.end_s is not None:
            self._errands.add(partial(self._watch.revise, self._ids.pop(shot), end_s=shot.end_s))

    def _record_caption(self, event: Event) -> None:
        track = event.track
        if event.stage is Stage.BEGAN:
            fields = self._models.describe_caption(*track.picture())
            self._described[track] = track.box, track.contrast
            self._ids[track] = self._watch.add(
                "caption", track.start_s, box=track.box, score=track.score, **fields
            )
        elif event.stage is Stage.LEGIBLE:
            image, box = track.picture()
            first_box, first_contrast = self._described.pop(track)
            if first_box != track.box or track.contrast > 1.15 * first_contrast:
                self._watch.revise(
                    self._ids[track], box=track.box, **self._models.describe_caption(image, box)
                )
            if self._reader and not (self._live and self._errands.swamped):
                self._errands.add(partial(self._read, self._ids[track], image, box))
        else:
            # Behind its reading, so that a record with an end is complete.
            self._errands.add(partial(self._watch.revise, self._ids.pop(track), end_s=track.end_s))

    def _find_objects(self, record_id: str, frame: Frame) -> None:
        self._watch.revise(record_id, **self._models.find_objects(frame.bgr(), frame.size))

    def _read(self, record_id: str, image: np.ndarray, box: Box) -> None:
        assert self._reader
        self._watch.revise(record_id, **self._reader.read(image, box).fields)

    def _record_captions(self, events: list[Event], frame: Frame) -> None:
        for event in events:
            self._record_caption(event)
        if self._mark and self._captions:
            # A brief caption is only announced once it has gone, so each is drawn on its latest frame.
            self._last_seen.update(dict.fromkeys(self._captions.showing, frame))
            began = [event.track for event in events if event.stage is Stage.BEGAN]
            for seen, tracks in groupby(began, lambda track: self._last_seen.get(track, frame)):
                self._mark(seen, [track.box for track in tracks])
            waiting = (track for track in self._captions.tracks if not track.announced)
            self._last_seen = {track: self._last_seen.get(track, frame) for track in waiting}
