"""Boxes: `(x, y, width, height)` in pixels. Comparing, scaling, cutting and drawing them."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from edgekit.errors import InputError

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


def union(first: Box, second: Box) -> Box:
    left, top = min(first[0], second[0]), min(first[1], second[1])
    right = max(first[0] + first[2], second[0] + second[2])
    return left, top, right - left, max(first[1] + first[3], second[1] + second[3]) - top


def is_vertical(box: Box) -> bool:
    return box[3] > 1.8 * box[2]


def thickness(box: Box) -> int:
    """The height of the line's characters."""
    return box[2] if is_vertical(box) else box[3]


def widened(box: Box, along: float, across: float, size: tuple[int, int]) -> Box:
    """A box grown at both ends and both sides, by shares of its thickness, within a picture of `size`."""
    grow_x, grow_y = (round(share * thickness(box)) for share in (along, across))
    if is_vertical(box):
        grow_x, grow_y = grow_y, grow_x
    left, top = min(max(0, box[0] - grow_x), size[0] - 1), min(max(0, box[1] - grow_y), size[1] - 1)
    right, bottom = min(size[0], box[0] + box[2] + grow_x), min(size[1], box[1] + box[3] + grow_y)
    return left, top, max(1, right - left), max(1, bottom - top)


def cut(image: np.ndarray, box: Box) -> np.ndarray:
    return image[box[1] : box[1] + box[3], box[0] : box[0] + box[2]]


def require_inside(box: Box, width: int, height: int) -> None:
    """Refuses a user's box that is empty, or reaches past a picture of this size."""
    x, y, wide, tall = box
    if min(x, y) < 0 or min(wide, tall) < 1 or x + wide > width or y + tall > height:
        raise InputError(f"the box {x},{y},{wide},{tall} does not lie inside the {width} × {height} picture")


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
