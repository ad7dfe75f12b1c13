"""What a line detector's card says about feeding it: the method, the labels and the sizes to search."""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

MAX_LABELS = 64
MAX_PAGE_PX = 2400
"""No picture is searched at a longer side than this, which bounds time and memory."""
MAX_OBJECTS = 2000

_Pixels = Annotated[int, msgspec.Meta(ge=8, le=MAX_PAGE_PX)]
_Ratio = Annotated[float, msgspec.Meta(gt=1e-3, le=64)]


class Finds(NamedTuple):
    """Boxes as rows of x, y, width and height, with the score and the label's number of each."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


class Design(msgspec.Struct, frozen=True, kw_only=True):
    """The card's `preparation`."""

    method: Literal["page-net", "window-net", "paper"]
    labels: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_LABELS)]
    zoom: _Ratio = 1.0
    """Scales a picture at the resolution of the training data to the size that is searched."""
    page_px: _Pixels = MAX_PAGE_PX
    """A picture that would still be longer than this is taken for a finer scan, and shrunk to it."""
    levels: Annotated[int, msgspec.Meta(ge=1, le=24)] = 1
    level_step: Annotated[float, msgspec.Meta(ge=1.1, le=8)] = 2.0
    aspect: _Ratio = 1.0
    """The width over the height of a window. Pictures are squeezed, so that windows are square."""
    sizes_px: Annotated[list[_Pixels], msgspec.Meta(min_length=1, max_length=32)]
    """The paper's window sizes, or the object sizes for which a net has outputs."""
    crop_px: _Pixels
    """The size at which a single crop is judged."""
    cells: Annotated[int, msgspec.Meta(ge=1, le=16)] = 5
    box_shares: list[tuple[_Ratio, _Ratio]] = []
    """For the paper's method: how much of a window's width and height each label's box takes."""

    def first_scale(self, width: int, height: int) -> float:
        stretch = math.sqrt(self.aspect)
        return min(self.zoom, self.page_px / max(width / stretch, height * stretch))

    def size_at(self, scale: float, width: int, height: int) -> tuple[int, int]:
        stretch = math.sqrt(self.aspect)
        return max(1, round(width * scale / stretch)), max(1, round(height * scale * stretch))

    def scales(self, width: int, height: int) -> list[float]:
        """The pyramid for a picture, finest first."""
        first = self.first_scale(width, height)
        scales = [first / self.level_step**level for level in range(self.levels)]
        # A small picture is either cut from a page or a coarse scan of a whole one, so try it as both.
        room = min(2, self.page_px / (max(width, height) * first))
        if self.method != "page-net" or room < 1.1:
            return scales
        return [first * room, *scales] if room > 1.5 else [scale * math.sqrt(room) for scale in scales]
