"""Keeps a drifting watermark out of a line, when a detector has put one box around the two.

Left in, it would make the line seem edited on every frame.
"""

from collections.abc import Sequence

import numpy as np

from edgekit.boxes import Box, scale_box
from edgekit.sources.frames import Size
from edgekit.tracking.edges import Edges, Layout, contrast_of
from edgekit.tracking.place import Place
from edgekit.tracking.track import Seen

SPAN_S = 0.201
"""Of the two steps together. The shortest caption cannot both come and be replaced in this time."""
RESTLESS = 0.25
"""The share of its edges that text must lose in each step, to count as moving."""
SHORTEST = 1.5
"""In character heights. A shorter piece that keeps changing may be a counter."""


def without_movers(box: Box, size: Size, history: Sequence[Seen]) -> Box:
    """The box, less an end that changed in each of two steps. A line comes on in only one."""
    now = history[-1]
    earlier = [seen for seen in history if now.time_s - seen.time_s < SPAN_S]
    if len(earlier) < 3:
        return box
    grey_size = now.grey.shape[1], now.grey.shape[0]
    scale = np.divide(size, grey_size)
    place = Place(scale_box(box, *(1 / scale)), grey_size, 0)
    old, middle, new = (place.patch(seen.grey) for seen in (earlier[0], earlier[len(earlier) // 2], now))
    layout, width = place.layout, new.shape[1]
    contrast, shortest_px = contrast_of(new, layout), SHORTEST * layout.height
    if width < 2 * shortest_px:
        return box

    def weigh(patch: np.ndarray, before: np.ndarray) -> list[np.ndarray]:
        """The weight of a patch's edges about each column, and of those that were not there before."""
        edges = Edges(patch, layout, 0.2 * contrast)
        sums = (np.bincount(edges.columns, edges.sizes * k, width) for k in (1, edges.held_in(before) < 0.4))
        return [np.convolve(values, np.ones(layout.height // 2 | 1), "same") for values in sums]

    ink, changed = weigh(new, middle)
    changed_before = weigh(middle, old)[1]
    # A mover changes as much in both steps. A line that comes on over a pan changes more than the pan did.
    moved = np.minimum(changed, changed_before**2 / (changed + 1))
    start, stop = _best_run(RESTLESS * ink - moved)
    start, stop = start if start > shortest_px else 0, stop if width - stop > shortest_px else width
    if not shortest_px < stop - start < width:
        return box
    if contrast_of(new, Layout(layout.rows, slice(start, stop))) < 0.9 * contrast:
        return box  # what moves is the text, and the rest is the picture
    return scale_box(place.box_of(slice(start, stop)), *scale)


def _best_run(values: np.ndarray) -> tuple[int, int]:
    """The start and stop of the run with the greatest sum."""
    sums = np.r_[0, np.cumsum(values)]
    stop = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return int(np.argmin(sums[: stop + 1])), stop
