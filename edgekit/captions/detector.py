"""Finds the overlaid text lines of a picture."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from edgekit.boxes import Box, scale_box
from edgekit.captions import lines, patches
from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import ModelError
from edgekit.pictures import require_bgr
from edgekit.scaling import halved

_MAX_ENLARGEMENT = 2.0
_MAX_SIDE_PX = 4096


class _Preparation(msgspec.Struct):
    method: Literal["lines", "patches"]
    area_px: Annotated[float, msgspec.Meta(ge=64**2, le=_MAX_SIDE_PX**2)]


@dataclass(frozen=True, slots=True)
class Caption:
    """One text line. `box` is `(x, y, width, height)`, tight around the glyphs; `score` is from 0 to 1."""

    box: Box
    score: float


def working_size(width: int, height: int, area_px: float) -> tuple[int, int]:
    """The size that a net sees: about `area_px`, in steps of 32. A working size is its own working size."""
    step = lines.SIZE_STEP_PX
    if not (width % step or height % step) and 0.85 < width * height / area_px < 1.15:
        return width, height
    scale = min(math.sqrt(area_px / (width * height)), _MAX_ENLARGEMENT, _MAX_SIDE_PX / max(width, height))
    return max(1, round(width * scale / step)) * step, max(1, round(height * scale / step)) * step


def shrink(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scales to `size`, at a fraction of the cost of an area filter but without skipping thin strokes."""
    # A half must be more than 1.6 times `size`, and not just equal to that.
    image = halved(image, *(math.nextafter(1.6 * side, math.inf) for side in size))
    return np.ascontiguousarray(image) if image.shape[1::-1] == size else cv2.resize(image, size)


class CaptionDetector:
    """Finds captions, subtitles and straps, and leaves signs and other text in the scene alone.

    `model` is a shipped name (`default`, `fast` or `paper`) or a file. Use one detector per thread.

    >>> CaptionDetector(threads=1).detect(cv2.imread("frame.jpg"))
    [Caption(box=(412, 628, 455, 41), score=0.97)]
    """

    def __init__(
        self, model: str | Path = "default", *, backend: str = "auto", threads: int | None = None
    ) -> None:
        self.model = find_model("captions", model)
        card = self.model.card
        try:
            preparation = msgspec.convert(card.preparation, _Preparation)
            self._by_patches, self._area_px = preparation.method == "patches", preparation.area_px
            self.threshold = card.thresholds["score"]
            self.thresholds = {
                name: card.thresholds[name] for name in ["theta" if self._by_patches else "core"]
            }
        except (KeyError, msgspec.ValidationError) as error:
            raise ModelError(f"{model}: the card's preparation or thresholds are wrong ({error})") from error
        self.engine = Engine(self.model, backend=backend, threads=threads)

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        """The size that `detect` scales to. A caller that can scale more cheaply may pass frames of it."""
        return working_size(width, height, self._area_px)

    def detect(self, image: np.ndarray, *, threshold: float | None = None) -> list[Caption]:
        """Returns the lines of a BGR uint8 picture from top to bottom. `threshold` overrides the card's."""
        require_bgr(image)
        height, width = image.shape[:2]
        size = self.working_size(width, height)
        frames = shrink(image, size)[None]
        if self._by_patches:
            edges, scores = patches.decode(self.engine.run(frames)[0][0], self.thresholds)
        else:
            edges, scores = lines.decode(self.engine.run(lines.as_input(frames))[0][0], self.thresholds)
        return as_captions(
            edges, scores, self.threshold if threshold is None else threshold, size, (width, height)
        )


def as_captions(
    edges: np.ndarray, scores: np.ndarray, threshold: float, size: tuple[int, int], original: tuple[int, int]
) -> list[Caption]:
    """Keeps the lines that score enough, and takes them from the working size to the original one."""
    captions = []
    for (left, top, right, bottom), score in zip(edges.tolist(), scores.tolist(), strict=True):
        if score >= threshold:
            left, top = max(left, 0), max(top, 0)
            box = left, top, min(right, size[0]) - left, min(bottom, size[1]) - top
            x, y, width, height = scale_box(box, original[0] / size[0], original[1] / size[1])
            box = min(x, original[0] - width), min(y, original[1] - height), width, height
            captions.append(Caption(box, round(score, 3)))
    return sorted(captions, key=lambda caption: (caption.box[1], caption.box[0]))
