"""Generated drawings of circles among other shapes, which the `circles` model learns from."""

import json
import string
from pathlib import Path

import cv2
import numpy as np

from edgekit.pictures import write_picture

PAGE_PX = 640
_SUBPIXEL_BITS = 4
# Letters that are rings, or nearly so, would be labelled wrongly either way.
_LETTERS = [letter for letter in string.ascii_letters + string.digits + "  " if letter not in "oOQ0"]


class _Pen:
    """One page's manner of drawing: its width, darkness, steadiness and smoothing."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.page = np.full((PAGE_PX, PAGE_PX), 255, np.uint8)
        self._width = random.choice([1, 1, 1, 2, 2, 3, 5])
        self._line_type = cv2.LINE_AA if random.random() < 0.5 else cv2.LINE_8
        self._wobble = random.choice([0, 0, 0.012, 0.025])
        self._palest = random.choice([1, 1, 130])

    def size(self) -> float:
        large = self.random.random() < 0.1
        return float(np.exp(self.random.uniform(*np.log((150, 600) if large else (15, 170)))))

    def place(
        self, outline: np.ndarray, centre: np.ndarray | None = None, *, closed: bool = True
    ) -> np.ndarray:
        """Draws an outline that is given around 0, and returns its box."""
        random = self.random
        reach = np.abs(outline).max(axis=0).clip(max=PAGE_PX / 2)
        points = outline + (random.uniform(reach, PAGE_PX - reach) if centre is None else centre)
        size = np.ptp(points, axis=0).max()
        for _ in range(2):
            phases = points @ random.normal(0, 3.5 / max(size, 1), (2, 2)) + random.uniform(0, 7, 2)
            points = points + self._wobble * size * np.sin(phases)
        width = self._width if random.random() < 0.8 else random.integers(1, 9)
        width, shade = int(np.clip(width, 1, max(1, size / 8))), int(random.integers(self._palest))
        fixed = [np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)]
        if closed and size < 120 and random.random() < 0.06:
            cv2.fillPoly(self.page, fixed, shade, self._line_type, _SUBPIXEL_BITS)
        cv2.polylines(self.page, fixed, closed, shade, width, self._line_type, _SUBPIXEL_BITS)
        return np.r_[points.min(axis=0) - width / 2 + 0.5, np.ptp(points, axis=0) + width]

    def write(self) -> None:
        random = self.random
        text = "".join(random.choice(_LETTERS, random.integers(2, 12)))
        origin = random.integers(PAGE_PX, size=2)
        font, scale = int(random.choice([0, 2, 3, 6])), random.uniform(0.4, 1.6)
        cv2.putText(self.page, text, origin.tolist(), font, scale, 0, int(random.integers(1, 3)), cv2.LINE_AA)


def _ring(size: float, first: float = 0, last: float = 2 * np.pi, corners: int = 96) -> np.ndarray:
    angles = np.linspace(first, last, corners + 1)
    return np.c_[np.cos(angles), np.sin(angles)] * size / 2


def _other_shape(pen: _Pen) -> None:
    random, size = pen.random, pen.size()
    kind, angle = random.random(), random.uniform(0, 2 * np.pi)
    closed, stretch = True, (1, 1 if random.random() < 0.3 else random.uniform(0.3, 1))
    if kind < 0.45:
        outline = _ring(size * 2**0.5, np.pi / 4, 9 * np.pi / 4, 4) * stretch
        angle = angle if random.random() < 0.2 else random.integers(2) * np.pi / 2
    elif kind < 0.55:  # rounded corners
        radius = size * stretch[1] * random.uniform(0.05, 0.25)
        inner = (np.array(stretch) * size / 2 - radius) * [(1, 1), (-1, 1), (-1, -1), (1, -1)]
        outline = np.vstack(
            [_ring(2 * radius, n * np.pi / 2, (n + 1) * np.pi / 2, 8) + inner[n] for n in range(4)]
        )
        angle = random.integers(2) * np.pi / 2
    elif kind < 0.7:
        outline = _ring(size, corners=int(random.integers(3, 7 if size > 40 else 5)))
    elif kind < 0.77:
        outline = _ring(size) * (1, random.uniform(0.2, 0.55))
    elif kind < 0.86:
        outline, closed = _ring(size, 0, random.uniform(1, 3.4)), False
    else:
        outline, closed = random.uniform(-size, size, (random.integers(2, 5), 2)), False
    steps = np.linspace(0, len(outline) - 1, 12 * (len(outline) - 1) + 1)  # so that straight sides can wobble
    outline = np.stack([np.interp(steps, np.arange(len(outline)), axis) for axis in outline.T], axis=1)
    pen.place(outline @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], closed=closed)


def draw_page(random: np.random.Generator) -> tuple[np.ndarray, list[list[float]]]:
    """A grey page, sparse or crowded, and its circles' boxes."""
    pen, crowding = _Pen(random), random.choice([4, 10, 20, 35])
    for _ in range(random.integers(crowding, 2 * crowding)):
        _other_shape(pen)
    for _ in range(random.integers(12) * (random.random() < 0.5)):
        pen.write()
    boxes = []
    for _ in range(random.integers(crowding // 2, crowding + 1)):
        size = pen.size()
        boxes.append(pen.place(_ring(size)))
        if size > 50 and random.random() < 0.08:
            boxes.append(pen.place(_ring(size * random.uniform(0.3, 0.6)), boxes[-1][:2] + boxes[-1][2:] / 2))
    return pen.page, np.round(boxes, 1).tolist()


def write_pages(folder: Path, count: int, seed: int) -> None:
    """Writes pictures, and their boxes as `annotations.json`."""
    random = np.random.default_rng(seed)
    images, annotations = [], []
    for number in range(count):
        page, boxes = draw_page(random)
        write_picture(folder / "images" / f"{number:04}.png", cv2.cvtColor(page, cv2.COLOR_GRAY2BGR))
        images.append({"id": number, "file_name": f"{number:04}.png", "width": PAGE_PX, "height": PAGE_PX})
        annotations += [{"image_id": number, "category_id": 1, "bbox": box} for box in boxes]
    annotations = [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "circle"}]}
    (folder / "annotations.json").write_text(json.dumps(content))
