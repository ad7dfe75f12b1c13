"""The method of Yanase, Shimada and Taniguchi, from patch scores to rectangles.

The net has scored each 20×20 patch at a stride of 4. Every step below is constant over blocks of 4×4
pixels, so it works on those blocks and gives what the paper's pixels would.
"""

from itertools import pairwise

import cv2
import numpy as np

PATCH_PX, STRIDE_PX = 20, 4
_SPAN = PATCH_PX // STRIDE_PX


def weighted_scores(patch_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """s, each block's sum over the patches that cover it, and s̃ = max(V, H) · s."""
    padded = np.pad(patch_scores.astype(np.float32), _SPAN // 2)
    summed = cv2.boxFilter(padded, -1, (_SPAN, _SPAN), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return summed, summed * STRIDE_PX * np.maximum(summed.sum(axis=0), summed.sum(axis=1, keepdims=True))


def split_rows(white: np.ndarray, theta: float) -> list[tuple[int, int]]:
    """Spans of rows, cut wherever the cosine similarity of two adjacent rows is θ or less."""
    counts = white.sum(axis=1)
    similarity = (white[:-1] & white[1:]).sum(axis=1) / np.sqrt(np.maximum(counts[:-1] * counts[1:], 1))
    return list(pairwise([0, *(np.flatnonzero(similarity <= theta) + 1).tolist(), len(white)]))


def decode(output: np.ndarray, thresholds: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the left, top, right and bottom of each rectangle, and its mean patch score."""
    summed, weighted = weighted_scores(output[..., 0])
    levels = (weighted * (255 / max(weighted.max(), 1e-6))).round().astype(np.uint8)
    white = cv2.threshold(levels, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]
    _, _, regions, _ = cv2.connectedComponentsWithStats(white)
    edges, scores = [], []
    for x, y, width, height, _ in regions[1:].tolist():
        region = white[y : y + height, x : x + width]
        for top, bottom in split_rows(region, thresholds["theta"]):
            left, _, span, _ = cv2.boundingRect(region[top:bottom])
            edges.append((x + left, y + top, x + left + span, y + bottom))
            scores.append(summed[y + top : y + bottom, x + left : x + left + span].mean() / _SPAN**2)
    return np.array(edges, float).reshape(-1, 4) * STRIDE_PX, np.array(scores)
