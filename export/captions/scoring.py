"""Scores a caption detector on labelled frames, and draws where it went wrong."""

from dataclasses import dataclass, field

import numpy as np

from edgekit.boxes import Boxes, draw_boxes, scale_box
from edgekit_export.captions.generator.materials import Frame
from edgekit_export.matching import Match, Tally, match

_GREEN, _RED, _YELLOW = (0, 220, 0), (0, 0, 255), (0, 230, 255)


@dataclass
class Scores:
    all_frames: Tally = field(default_factory=Tally)
    with_captions: Tally = field(default_factory=Tally)
    without_captions: Tally = field(default_factory=Tally)

    def add(self, frame: Frame, found: Boxes) -> Match:
        result = match(found, frame.captions, frame.doubtful)
        self.all_frames.add(result)
        (self.with_captions if frame.captions else self.without_captions).add(result)
        return result

    def summary(self) -> dict[str, float]:
        free = self.without_captions
        return {
            "frames": self.all_frames.pictures,
            "precision": round(self.all_frames.precision, 3),
            "recall": round(self.all_frames.recall, 3),
            "f": round(self.all_frames.f, 3),
            "f_caption_frames": round(self.with_captions.f, 3),
            "false_per_free_frame": round(free.false / max(1, free.pictures), 3),
        }


def draw_errors(frame: Frame, found: Boxes, result: Match) -> np.ndarray:
    """Hits in green, false boxes in red, and misses in yellow."""
    marked = frame.pixels
    for boxes, indices, label, colour in (
        (found, result.hits, "", _GREEN),
        (found, result.false, "false", _RED),
        (frame.captions, result.missed, "missed", _YELLOW),
    ):
        marked = draw_boxes(marked, [(scale_box(boxes[index], 1, 1), label) for index in indices], colour)
    return marked
