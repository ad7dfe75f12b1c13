"""Where a line really ends. A detector may miss a thin last character, or take in something passing."""

import numpy as np

from edgekit.tracking.edges import Edges, Layout, contrast_of, reached_by
from edgekit.tracking.ink import EDGE

WORD_SPACE = 0.6
"""The widest gap that is bridged, in character heights."""
BOLD = 0.4
"""The share of the line's contrast that its darker colours reach."""


def measure_ends(before: np.ndarray, first: np.ndarray, last: np.ndarray, layout: Layout) -> slice:
    """The line's columns, from patches of its `first` and `last` frames and of the one `before` it came."""
    width, contrast = first.shape[1], contrast_of(first, layout)
    start, stop = _without_passers(before, first, last, layout, contrast)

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


def _without_passers(
    before: np.ndarray, first: np.ndarray, last: np.ndarray, layout: Layout, contrast: float
) -> tuple[int, int]:
    """The layout's columns, less an end at which something passed and none of the line stands."""
    width, height = first.shape[1], layout.height
    start, stop = layout.columns.start, layout.columns.stop
    edges = Edges(first, layout, 0.2 * contrast)
    held = edges.held_in(last)
    steady, passing = np.abs(held - 1) < 0.5, held < 0.3

    def counted(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(edges.columns[chosen], minlength=width)

    def nearby(chosen: np.ndarray) -> np.ndarray:
        return np.convolve(counted(chosen), np.ones(min(height, width)), "same")

    def prevails(chosen: np.ndarray, rivals: np.ndarray, times: float) -> np.ndarray:
        return chosen & (nearby(chosen) > times * nearby(rivals))[edges.columns]

    # Holding still is not enough, as the picture behind a watermark does that too. The line's edges came
    # with it or, where it shares words with the line before, are bold and have little moving among them.
    came, bold = steady & (edges.held_in(before) < 0.5), edges.sizes > BOLD * contrast
    own = prevails(came, passing, 0.5) | prevails(came & bold, passing & bold, 0.5)
    own |= prevails(steady & bold, passing & bold, 3)
    density = nearby(own)
    usual = reached_by(0.2, density[start:stop])
    columns = np.flatnonzero((counted(own) >= 2) & (density > 0.2 * usual))
    if not len(columns):
        return start, stop
    # An end that only holds still is kept: it may be words in a dim colour.
    stillness = counted(steady) - 3 * counted(passing)
    if columns[0] > start + 0.5 * height and stillness[start : columns[0]].sum() < 0.1 * usual:
        start = columns[0]
    if columns[-1] < stop - 0.5 * height and stillness[columns[-1] : stop].sum() < 0.1 * usual:
        stop = columns[-1] + 2
    return start, stop
