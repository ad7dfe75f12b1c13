"""The default detector's input and output: a scaled frame in, text lines out.

For each cell of 4×4 pixels the net gives six values from 0 to 1: whether the cell is in the core of a text
line, whether that line is an overlay, and the distances to the line's left, top, right and bottom edges.
"""

from functools import lru_cache

import cv2
import numpy as np

CELL_PX = 4
SIZE_STEP_PX = 32
CORE, OVERLAY, EDGES = 0, 1, slice(2, 6)
CELL_VALUES = 6
MAX_DISTANCE_PX = 96.0
"""Distances are coded as log(1 + d) / log(1 + MAX_DISTANCE_PX)."""

_LOG_RANGE = float(np.log1p(MAX_DISTANCE_PX))
_OUTWARD = np.array([-1, -1, 1, 1])


def encode_distances(distances_px: np.ndarray) -> np.ndarray:
    return (np.log1p(distances_px.clip(0, MAX_DISTANCE_PX)) / _LOG_RANGE).astype(np.float32)


def as_input(frames: np.ndarray) -> np.ndarray:
    """Views N × H × W × 3 as N × H × W/4 × 12: int8 kernels are three times as fast on 12 channels."""
    return frames.reshape(len(frames), frames.shape[1], -1, 3 * CELL_PX)


@lru_cache(maxsize=8)
def _cell_places(rows: int, columns: int) -> np.ndarray:
    """Where each cell of the net's output lies in the frame's cells, counted row by row."""
    return np.arange(4 * rows * columns).reshape(rows, 2, columns, 2).transpose(0, 2, 1, 3).ravel()


def decode(output: np.ndarray, thresholds: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the left, top, right and bottom of each line, and its score.

    `output` is H/8 × W/8 × 24: each position holds its 2×2 cells.
    """
    rows, columns = output.shape[:2]
    cells = output.reshape(-1, CELL_VALUES)
    found = np.flatnonzero(cells[:, CORE] > thresholds["core"])
    if not len(found):
        return np.empty((0, 4)), np.empty(0)
    where = _cell_places(rows, columns)[found]
    in_core = np.zeros((2 * rows, 2 * columns), np.uint8)
    in_core.ravel()[where] = 1
    labels = cv2.connectedComponents(in_core, connectivity=4)[1].ravel()[where]
    order = labels.argsort(kind="stable")
    y, x = np.divmod(where[order], 2 * columns)
    line = labels[order].astype(np.intp) - 1
    sizes = np.bincount(line)
    starts = sizes.cumsum() - sizes
    values = cells.take(found[order], axis=0)
    scores = np.add.reduceat(values[:, CORE] * values[:, OVERLAY], starts) / sizes
    # Only the two outermost layers of a core vote on an edge: the rest cannot see that far.
    outward_px = (np.column_stack([x, y, x, y]) + 0.5) * (CELL_PX * _OUTWARD)
    near = outward_px >= np.maximum.reduceat(outward_px, starts).take(line, axis=0) - CELL_PX
    votes_px = outward_px + np.expm1(values[:, EDGES] * _LOG_RANGE)
    weights = near * values[:, CORE, None]
    edges = np.add.reduceat(votes_px * weights, starts) / np.add.reduceat(weights, starts) * _OUTWARD
    kept = sizes >= 2
    return _join_pieces(edges[kept], scores[kept], sizes[kept])


def _join_pieces(edges: np.ndarray, scores: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins pieces of one line, whose core broke at a space or a thin glyph, and drops a line's crumbs."""
    lines: list[tuple[list[float], float, int]] = []
    for index in np.argsort(-sizes, kind="stable"):
        box, score, size = edges[index].tolist(), float(scores[index]), int(sizes[index])
        while same := next((line for line in lines if _one_line(line[0], box)), None):
            lines.remove(same)
            other, other_score, other_size = same
            box = _joined(other, box, size / (size + other_size))
            score, size = (score * size + other_score * other_size) / (size + other_size), size + other_size
        lines.append((box, score, size))
    return np.array([line[0] for line in lines]).reshape(-1, 4), np.array([line[1] for line in lines])


def _long_axis(box: list[float]) -> int:
    return int(box[3] - box[1] > 1.5 * (box[2] - box[0]))


def _one_line(line: list[float], piece: list[float]) -> bool:
    along = _long_axis(line)
    across = 1 - along
    thin, thick = sorted((line[across + 2] - line[across], piece[across + 2] - piece[across]))
    shared = min(line[across + 2], piece[across + 2]) - max(line[across], piece[across])
    if shared < 0.7 * thin:
        return False
    gap = max(line[along], piece[along]) - min(line[along + 2], piece[along + 2])
    inside = -gap > 0.7 * (piece[along + 2] - piece[along])
    # Pieces of one line reach into each other. A heading and the ticker beside it only touch.
    return inside or (shared > 0.75 * thick and gap < -0.3 * thin)


def _joined(line: list[float], piece: list[float], share: float) -> list[float]:
    along = _long_axis(line)
    box = [mine + share * (theirs - mine) for mine, theirs in zip(line, piece, strict=True)]
    box[along], box[along + 2] = min(line[along], piece[along]), max(line[along + 2], piece[along + 2])
    return box
