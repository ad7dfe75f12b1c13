"""Finds and reads every caption line of a video file."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgekit.boxes import Box, scale_box
from edgekit.captions.detector import CaptionDetector
from edgekit.config import Config
from edgekit.pipeline.errands import Errands
from edgekit.reading.reader import LineReader, SourceReader
from edgekit.sources.frames import Frame, Size
from edgekit.sources.video_file import VideoFile
from edgekit.tracking.captions import CaptionTracker, Event, Stage
from edgekit.tracking.regions import Regions
from edgekit.tracking.track import Track

# More than `run` allows itself. A line that the detector notices late still begins on its own frame, and
# decoding goes on while the detector looks.
HISTORY_BYTES, READ_AHEAD_PX = 64 << 20, 24_000_000


@dataclass(eq=False)
class Line:
    start_s: float
    end_s: float
    box: Box
    text: str | None = None
    """None if it could not be read."""


class LineFinder:
    """Iterating does the work, and yields the share done. However that ends, `lines` has all so far."""

    def __init__(self, path: str, config: Config | None = None) -> None:
        config = config or Config()
        self._reader = SourceReader(LineReader(config.reading.model, config.reading.dictionary))
        detector = CaptionDetector(config.captions.model, backend=config.backend, threads=1)
        regions = Regions(config.captions.watch, config.captions.ignore)
        self._tracker = CaptionTracker(detector, regions, history_bytes=HISTORY_BYTES)
        self.video = VideoFile(
            path, corners=config.capture.corners, threads=config.threads, read_ahead_px=READ_AHEAD_PX
        )
        self.lines: list[Line] = []
        self.size: Size = (0, 0)
        """Of the first frame. Every box is on that scale."""
        self._open: dict[Track, Line] = {}

    def __iter__(self) -> Generator[float, None, None]:
        last: Frame | None = None
        with closing(Errands()) as errands, closing(iter(self.video)) as frames:
            try:
                for frame in frames:
                    self.size = self.size if last else frame.size
                    ended = self._tracker.flush(last.end_s) if last and frame.after_loss else []
                    for event in ended + self._tracker.feed(last := frame):
                        self._note(event, errands)
                    yield self.video.share_at(frame.time_s)
            finally:
                for event in self._tracker.flush(last.end_s) if last else ():
                    self._note(event, errands)

    def _note(self, event: Event, errands: Errands) -> None:
        track = event.track
        if event.stage is Stage.LEGIBLE:
            box = scale_box(track.box, *np.divide(self.size, track.frame_size))
            self._open[track] = line = Line(track.start_s, track.start_s, box)
            self.lines.append(line)
            errands.add(partial(self._read, line, *track.picture()))
        elif event.stage is Stage.ENDED:
            self._open.pop(track).end_s = track.end_s or 0.0

    def _read(self, line: Line, image: np.ndarray, box: Box) -> None:
        line.text = self._reader.read(image, box).text
