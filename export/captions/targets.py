"""What the nets should say of a labelled frame, as one byte array over its cells."""

import math

import numpy as np

from edgekit.captions.lines import CELL_PX, encode_distances
from edgekit_export.captions.generator.materials import Frame
from edgekit_export.captions.generator.painting import Rect

KIND, WEIGHT, DISTANCES = 0, 1, slice(2, 6)
"""The channels. A distance is coded from 1 to 255, and 0 where none is taught."""
BACKGROUND, SCENE_TEXT, DOUBTFUL, CAPTION_RIM, CAPTION_CORE = range(5)
WEIGHT_ONE = 64

_SHRINK = 0.28
"""A core is its box less this share of the short side all round, so that neighbouring lines stay apart."""
_MIN_CORE_PX = 5.2
"""More than a cell, so that the thinnest line has an unbroken core."""


def _cells(rect: Rect, inset_px: float = 0) -> tuple[slice, slice]:
    """The cells whose centres lie in a rectangle."""
    x, y, width, height = rect

    def span(start: float, length: float) -> slice:
        first, last = (
            math.ceil(edge / CELL_PX - 0.5) for edge in (start + inset_px, start + length - inset_px)
        )
        return slice(max(0, first), max(0, last))

    return span(y, height), span(x, width)


def make_targets(frame: Frame) -> np.ndarray:
    height, width = frame.pixels.shape[:2]
    targets = np.zeros((height // CELL_PX, width // CELL_PX, 6), np.uint8)
    targets[..., WEIGHT] = WEIGHT_ONE
    for kind, rects in ((SCENE_TEXT, frame.scene_text), (DOUBTFUL, frame.doubtful)):
        for rect in rects:
            targets[_cells(rect, -1)][..., KIND] = kind
    for x, y, full_width, full_height in frame.captions:
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + full_width, width), min(y + full_height, height)
        rect = left, top, right - left, bottom - top
        short_px = min(rect[2:])
        whole = targets[_cells(rect)]
        if short_px < max(4, 0.6 * min(full_width, full_height)):  # cut off by the frame, or illegible
            whole[..., KIND] = DOUBTFUL
            continue
        whole[..., KIND] = np.maximum(whole[..., KIND], CAPTION_RIM)
        # A short line counts as much as a long one when scored, so its few cells weigh more.
        whole[..., WEIGHT] = WEIGHT_ONE * np.clip((120 / max(1, whole[..., 0].size)) ** 0.5, 0.5, 3)
        inset_px = min(_SHRINK * short_px, (short_px - _MIN_CORE_PX) / 2)
        targets[_cells(rect, inset_px)][..., KIND] = CAPTION_CORE
        # Distances are taught a little beyond the core, since a predicted core may spill over.
        rows, columns = _cells(rect, max(0, inset_px - 2))
        taught = targets[rows, columns, DISTANCES]
        ys = (rows.start + np.arange(taught.shape[0])[:, None] + 0.5) * CELL_PX
        xs = (columns.start + np.arange(taught.shape[1]) + 0.5) * CELL_PX
        for channel, distances_px in enumerate((xs - left, ys - top, right - xs, bottom - ys)):
            # A far edge is taught as "at least this far", so the pieces of a broken core reach each other.
            seen_px = np.minimum(distances_px, 0.75 * short_px + 2 * CELL_PX)
            taught[..., channel] = 1 + (254 * encode_distances(seen_px)).round()
    return targets
