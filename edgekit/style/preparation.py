"""Brings a picture of any size and aspect to the shape that a style model takes."""

import math

import cv2
import numpy as np

from edgekit.scaling import halved

PYRAMID_MIN_PX = 16
"""The paper's descriptor halves a picture four times."""
MAX_STRIPS = 4
"""A long, thin picture, such as a caption, is cut into this many strips."""
_TRIM_PX = 100
_BLANK_STEP = 12
_MAX_ZOOM = 8


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scales without aliasing. A halving comes last, to smooth the linear step."""
    if image.shape[:2] == (height, width):
        return image
    image = halved(image, 2 * width, 2 * height)
    if image.shape[0] < 2 * height or image.shape[1] < 2 * width:
        return cv2.resize(image, (width, height))
    return halved(cv2.resize(image, (2 * width, 2 * height)), width, height)


def fit_long_side(image: np.ndarray, side_px: int) -> np.ndarray:
    """The whole picture, with its long side at `side_px`."""
    scale = side_px / max(image.shape[:2])
    height, width = (max(PYRAMID_MIN_PX, round(side * scale)) for side in image.shape[:2])
    return resize(image, width, height)


def _is_even(margins: list[np.ndarray]) -> bool:
    pixels = np.concatenate([margin.reshape(-1, 3) for margin in margins])
    return bool(len(pixels) and np.ptp(pixels, axis=0).max() <= _BLANK_STEP)


def trim(image: np.ndarray) -> np.ndarray:
    """Cuts off blank margins, so that a drawing has one code however much paper is around it.

    Blank means without edges, so the paper may have any tint and uneven light. Thin pictures stay whole.
    """
    height, width = image.shape[:2]
    if min(height, width) < 32 or max(height, width) > MAX_STRIPS * min(height, width):
        return image
    scale = min(1, _TRIM_PX / max(height, width))
    small = resize(image, round(width * scale), round(height * scale))
    steps = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, None)  # type: ignore[call-overload]
    left, top, wide, tall = cv2.boundingRect(~cv2.inRange(steps, (0,) * 3, (_BLANK_STEP,) * 3))
    if max(wide, tall) < max(small.shape[:2]) / _MAX_ZOOM or min(wide, tall) < 4:
        return image
    # Beside what runs from edge to edge, a shaded blank is a sky or a wall. Noise would decide where it ends.
    margins = [small[:top], small[top + tall :], small[:, :left], small[:, left + wide :]]
    if (wide == small.shape[1] or tall == small.shape[0]) and not _is_even(margins):
        return image
    # The gradient reaches one pixel past the ink.
    x0, x1 = left + (left > 0), left + wide - (left + wide < small.shape[1])
    y0, y1 = top + (top > 0), top + tall - (top + tall < small.shape[0])
    x_factor, y_factor = width / small.shape[1], height / small.shape[0]
    return image[int(y0 * y_factor) : math.ceil(y1 * y_factor), int(x0 * x_factor) : math.ceil(x1 * x_factor)]


def fill_square(image: np.ndarray, side_px: int) -> np.ndarray:
    """A square covered with the picture, repeated as needed: padding would be a style of its own.

    A thin picture is scaled by its short side and wrapped like text, so that the letters of a long caption
    and of a short one come out at one size. Of a very long one, the middle is used.
    """
    if image.shape[0] > image.shape[1]:
        return cv2.transpose(fill_square(cv2.transpose(image), side_px))
    height, width = image.shape[:2]
    spare = max(0, width - height * MAX_STRIPS**2)
    image, width = image[:, spare // 2 : width - (spare + 1) // 2], width - spare
    scale = max(side_px / width, side_px / MAX_STRIPS / height)
    strip = resize(image, round(width * scale), round(height * scale))
    count = -(-side_px // strip.shape[0])
    row = np.tile(strip, (1, -(-count * side_px // strip.shape[1]), 1))
    return np.concatenate([row[:, n * side_px : (n + 1) * side_px] for n in range(count)])[:side_px]


FITS = {"long_side": fit_long_side, "square": lambda image, side_px: fill_square(trim(image), side_px)}
"""By the name that a model's card gives."""
