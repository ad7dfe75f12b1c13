"""What frames are made from, and the frame under construction."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgekit_export.captions.generator.painting import Rect
from edgekit_export.captions.generator.typesetting import Typesetter


@dataclass
class Frame:
    """BGR pixels and their labels."""

    pixels: np.ndarray
    captions: list[Rect] = field(default_factory=list)
    scene_text: list[Rect] = field(default_factory=list)
    doubtful: list[Rect] = field(default_factory=list)
    """Logos, clocks and overlays that were there already: neither right nor wrong to find."""

    def moved(self, pixels: np.ndarray, transform: np.ndarray) -> "Frame":
        """These labels on `pixels`, which an affine or perspective `transform` made from this frame."""

        def move(rect: Rect) -> Rect:
            x, y, width, height = rect
            corners = np.array([[x, y, 1], [x + width, y, 1], [x, y + height, 1], [x + width, y + height, 1]])
            points = corners @ transform.T
            points = points[:, :2] / (points[:, 2:] if len(transform) == 3 else 1)
            return (*points.min(axis=0), *np.ptp(points, axis=0))

        return Frame(pixels, *(list(map(move, rects)) for rects in self.labels))

    @property
    def labels(self) -> tuple[list[Rect], list[Rect], list[Rect]]:
        return self.captions, self.scene_text, self.doubtful


@dataclass(frozen=True)
class Materials:
    typesetter: Typesetter
    photos: Sequence[Frame] = ()
    """Backgrounds without captions. Those with labelled scene text are shown more often."""
    drawings: Sequence[np.ndarray] = ()
    """Clip art on white, for cartoons and icons."""
    footage: Sequence[Frame] = ()
    """Real frames with all their captions labelled."""
