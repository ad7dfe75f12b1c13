"""Where a line really ends. A detector may miss a thin last character, or take in something passing."""

import numpy as np

from edgekit.tracking.edges import Edges, Layout, contrast_of, reached_by
from edgekit.tracking.ink import EDGE

WORD_SPACE = 0.6
"""The widest gap that is bridged, in character heights."""


def measure_ends(before: np.ndarray, first: np.ndarray, last: np.ndarray, layout: Layout) -> slice:
    """The line's columns, from patches of its `first` and `last` frames and of the one `before` it came."""
    width, contrast = first.shape[1], contrast_of(first, layout)
    start, stop = layout.columns.start, layout.columns.stop
    faint = Edges(first, layout, 0.2 * contrast)
    steady = np.abs(faint.held_in(last) - 1) < 0.5
    counts = [np.bincount(columns, minlength=width) for columns in (faint.columns[steady], faint.columns)]
    window = np.ones(min(layout.height, width))
    steady_nearby, all_nearby = (np.convolve(count, window, "same") for count in counts)
    kept = np.flatnonzero(steady_nearby > 0.35 * all_nearby)
    if len(kept) and kept[0] > start + layout.height:
        start = kept[0]
    if len(kept) and kept[-1] < stop - layout.height:
        stop = kept[-1]

    # More of the line is whatever came with it, has stayed, is as light as it and keeps to its rows.
    edges = Edges(first, Layout(slice(0, len(first)), slice(None)), EDGE * contrast)
    light = np.maximum(first.take(edges.first), first.take(edges.second))
    rows = edges.first // width
    slack_px = 0.15 * layout.height
    within = (rows >= layout.rows.start - slack_px - 2) & (rows < layout.rows.stop + slack_px)
    level = reached_by(0.4, light[within & (edges.columns >= start) & (edges.columns < stop)])
    alike = (np.abs(edges.held_in(last) - 1) < 0.35) & (np.abs(light - level) < 0.2 * contrast)
    alike &= edges.held_in(before) < 0.5
    inked = np.bincount(edges.columns[alike & within], minlength=width) >= 2
    inked[edges.columns[alike & ~within]] = False
    columns = np.flatnonzero(inked)
    for column in columns[columns >= stop]:
        stop = column + 2 if column - stop < WORD_SPACE * layout.height else stop
    for column in columns[columns < start][::-1]:
        start = column if start - column < WORD_SPACE * layout.height else start
    return slice(int(start), int(stop))
