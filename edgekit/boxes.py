"""Boxes: `(x, y, width, height)` in pixels. Comparing, scaling and drawing them."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

Box = tuple[int, int, int, int]
Boxes = np.ndarray | Sequence[Sequence[float]]


def _rows(boxes: Boxes) -> np.ndarray:
    return np.asarray(boxes, dtype=np.float64).reshape(-1, 4)


def overlap_areas(first: Boxes, second: Boxes) -> np.ndarray:
    """The area that each of `first` (rows) shares with each of `second` (columns)."""
    a, b = _rows(first)[:, None], _rows(second)[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides.clip(0).prod(axis=-1)


def ious(first: Boxes, second: Boxes) -> np.ndarray:
    """Intersection over union of each of `first` (rows) with each of `second` (columns)."""
    shared = overlap_areas(first, second)
    total = _rows(first)[:, 2:].prod(axis=1)[:, None] + _rows(second)[:, 2:].prod(axis=1)[None]
    return shared / np.maximum(total - shared, 1e-9)


def scale_box(box: Sequence[float], x_factor: float, y_factor: float) -> Box:
    """Scales a box's edges and rounds them, keeping at least one pixel each way."""
    x, y, width, height = box
    left, top = round(x * x_factor), round(y * y_factor)
    right, bottom = round((x + width) * x_factor), round((y + height) * y_factor)
    return left, top, max(1, right - left), max(1, bottom - top)


def draw_boxes(
    image: np.ndarray, labelled: Iterable[tuple[Box, str]], bgr: tuple[int, int, int] = (0, 220, 0)
) -> np.ndarray:
    """Returns a copy of a BGR picture with a frame just outside each box, and its ASCII label above."""
    marked = image.copy()
    pen_px = max(1, round(max(image.shape[:2]) / 640))
    for (x, y, width, height), label in labelled:
        cv2.rectangle(
            marked, (x - pen_px, y - pen_px), (x + width + pen_px, y + height + pen_px), bgr, pen_px
        )
        origin = (x, max(10 * pen_px, y - 3 * pen_px))
        cv2.putText(marked, label, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.35 * pen_px, bgr, pen_px, cv2.LINE_AA)
    return marked
