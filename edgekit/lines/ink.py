"""Tells ink from paper, whatever the light, the pen and the paper's colour."""

import math

import cv2
import numpy as np

from edgekit.pictures import require_bgr
from edgekit.scaling import halved

INK_LEVEL = 80
"""A pixel is ink if its darkness is above this."""
_TYPICAL_STROKE = 200

_PAPER_STEP_PX, _PAPER_REACH = 4, 4
# No shadow is darker than this share of the brightest paper. What is darker is a solid fill.
_DEEPEST_SHADE = 0.3
# Below this contrast, stretching would turn the grain of an empty sheet into lines.
_FAINTEST_STROKE = 0.2
_GRAIN = 3  # grey levels, which count for much in a dim corner
_LEVELS = np.arange(256.0)


def as_grey(image: np.ndarray) -> np.ndarray:
    """Takes a BGR or grey uint8 picture."""
    if isinstance(image, np.ndarray) and image.ndim == 2 and image.dtype == np.uint8 and image.size:
        return image
    require_bgr(image)
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def resize(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Every pixel counts, so that no thin line is skipped. Halving is OpenCV's fast way to do that."""
    if (grey.shape[1] - size[0]) * (grey.shape[0] - size[1]) < 0:  # INTER_AREA cannot also enlarge one axis
        grey = resize(grey, (min(size[0], grey.shape[1]), min(size[1], grey.shape[0])))
    grey = halved(grey, 2 * size[0], 2 * size[1])
    if grey.shape[::-1] == size:
        return grey
    shrinks = grey.shape[1] > 1.5 * size[0] or grey.shape[0] > 1.5 * size[1]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def is_light_on_dark(grey: np.ndarray) -> bool:
    """Lines are the rare extreme of their surroundings. Brightness alone would misjudge a dim photo."""
    step = max(1, max(grey.shape) // 200) | 1
    sample = np.ascontiguousarray(grey[::step, ::step])
    if cv2.mean(sample)[0] > 170:
        return False
    detail = cv2.subtract(sample, cv2.blur(sample, (15, 15)), dtype=cv2.CV_32F)
    cubes = detail * detail * detail
    return bool(cubes.sum() > 0.15 * np.abs(cubes).sum())


def _paper(grey: np.ndarray) -> np.ndarray:
    """The brightness of the bare paper, on a coarse grid: a closing wipes out the strokes."""
    step, reach = _PAPER_STEP_PX, _PAPER_REACH
    padded = cv2.copyMakeBorder(
        grey, 0, -grey.shape[0] % step, 0, -grey.shape[1] % step, cv2.BORDER_REPLICATE
    )
    coarse = cv2.resize(cv2.resize(padded, None, fx=0.5, fy=0.5), None, fx=0.5, fy=0.5)
    # Without a margin the closing would take the dim end of a slope for ink.
    wide = cv2.copyMakeBorder(coarse, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    closed = cv2.morphologyEx(wide, cv2.MORPH_CLOSE, np.ones((2 * reach + 1,) * 2, np.uint8))
    return closed[reach:-reach, reach:-reach]


def darkness(grey: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """The picture at `size`, with bare paper at 0 and a typical stroke at about 200."""
    # Shrinking fades thin lines, and averages the grain away with them.
    faintest = _FAINTEST_STROKE / max(1, grey.size / math.prod(size or grey.shape) / 2) ** 0.25
    grey = resize(grey, size) if size else grey
    if is_light_on_dark(grey):
        grey = 255 - grey
    height, width = grey.shape
    coarse = np.maximum(_paper(grey), _GRAIN) - np.uint8(_GRAIN)
    brightest = int(coarse.max())
    if brightest < 16:
        return np.zeros_like(grey)
    floor = np.uint8(_DEEPEST_SHADE * brightest)
    paper = cv2.resize(np.maximum(coarse, floor), None, fx=_PAPER_STEP_PX, fy=_PAPER_STEP_PX)[:height, :width]
    dark = cv2.divide(cv2.subtract(paper, grey), paper, scale=255)
    # A mean weighted by the fourth power follows the pen, and not the paper's ruling or a dark desk.
    step = 3 if dark.size > 100_000 else 1
    on_paper = (paper[::step, ::step] > floor).view(np.uint8)
    weights = cv2.calcHist([dark[::step, ::step]], [0], on_paper, [256], [0, 256]).ravel() * _LEVELS**4
    stroke = max(255 * faintest, float(weights @ _LEVELS / max(weights.sum(), 1)))
    return cv2.convertScaleAbs(dark, alpha=_TYPICAL_STROKE / stroke)
