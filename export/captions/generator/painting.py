"""Painting masks and plates on a BGR canvas. Whatever falls outside the canvas is cut off."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgekit_export.captions.generator.dice import Colour, Dice

Rect = tuple[float, float, float, float]
"""x, y, width, height."""


def flat(width: int, height: int, colour: Colour) -> np.ndarray:
    image = np.empty((height, width, 3), np.uint8)
    return cv2.rectangle(image, (0, 0), (width, height), colour, -1)


def gradient(width: int, height: int, colours: list[Colour], *, across: bool = False) -> np.ndarray:
    stops = np.array(colours).clip(0, 255).astype(np.uint8)
    return cv2.resize(stops[None] if across else stops[:, None], (width, height))


def paint(canvas: np.ndarray, x: int, y: int, alpha: np.ndarray, ink: Colour | np.ndarray) -> None:
    """Lays a colour, or a picture of `alpha`'s size, over the canvas with its corner at (x, y)."""
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + alpha.shape[1], canvas.shape[1]), min(y + alpha.shape[0], canvas.shape[0])
    if right <= left or bottom <= top:
        return
    seen = np.s_[top - y : bottom - y, left - x : right - x]
    pixels = ink[seen] if isinstance(ink, np.ndarray) else flat(right - left, bottom - top, ink)
    view = canvas[top:bottom, left:right]
    view[:] = cv2.blendLinear(pixels, view, alpha[seen], 1 - alpha[seen])


def mean_colour(canvas: np.ndarray, rect: Rect) -> Colour:
    x, y, width, height = rect
    view = canvas[max(0, int(y)) : max(0, int(y + height)), max(0, int(x)) : max(0, int(x + width))]
    blue, green, red, _ = cv2.mean(view if view.size else canvas)
    return blue, green, red


def plate(canvas: np.ndarray, dice: Dice, rect: Rect, colour: Colour, *, plain: bool = False) -> None:
    """A box behind text: square, rounded or slanted; flat, shaded or see-through; with or without a rim."""
    x, y, width, height = round(rect[0]), round(rect[1]), max(3, round(rect[2])), max(3, round(rect[3]))
    alpha = np.ones((height, width), np.float32)
    shape = "square" if plain else dice.weighted({"square": 7, "round": 1.5, "slant": 1, "fade": 1})
    if shape == "round":
        radius = max(1, int(min(width, height) * dice.uniform(0.15, 0.49)))
        alpha[:] = 0
        corners = (radius, radius), (width - 1 - radius, height - 1 - radius)
        cv2.rectangle(alpha, *corners, 1, -1)
        cv2.rectangle(alpha, *corners, 1, 2 * radius)
    elif shape == "slant":
        cut = min(width // 6, int(height * dice.uniform(0.15, 0.4)))
        alpha[:] = 0
        cv2.fillConvexPoly(alpha, np.array([(cut, 0), (width, 0), (width - cut, height), (0, height)]), 1)
    elif shape == "fade":
        alpha *= np.interp(np.linspace(0, 1, width), [0, 0.04, 0.85, 1], [dice.randint(0, 1), 1, 1, 0])
    ink = flat(width, height, colour)
    if not plain and dice.chance(0.4):
        shifts = dice.array(dice.randint(2, 4), 1) * 70 - 35
        ink = gradient(width, height, list(np.add(colour, shifts)), across=dice.chance(0.4))
    if not plain and dice.chance(0.22):
        rim, thickness = dice.any_colour(), dice.randint(1, 4)
        for row in dice.choice([[0], [height - 1], [0, height - 1]]):
            cv2.line(ink, (0, row), (width, row), rim, thickness)
        if dice.chance(0.5):
            cv2.rectangle(ink, (0, 0), (width - 1, height - 1), rim, thickness)
    paint(canvas, x, y, alpha * (dice.uniform(0.45, 0.9) if dice.chance(0.3) else 1), ink)


def sticker(canvas: np.ndarray, dice: Dice, rect: Rect, picture: np.ndarray) -> None:
    """A small picture, cut square, round, or out of its white paper."""
    width, height = max(3, round(rect[2])), max(3, round(rect[3]))
    pixels = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR)
    alpha = (cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) < 250).astype(np.float32)
    if dice.chance(0.25):
        alpha[:] = 0
        cv2.ellipse(alpha, ((width / 2, height / 2), (width, height), 0), 1, -1)
    paint(canvas, round(rect[0]), round(rect[1]), cv2.blur(alpha, (2, 2)), pixels)


def decorate(band: np.ndarray, dice: Dice, drawings: Sequence[np.ndarray]) -> None:
    """Fills a stretch of a band with stripes, rings, shards or small pictures."""
    height, width = band.shape[:2]
    motif = dice.choice(["stripes", "shapes", "shapes", *(["pictures"] * 2 if drawings else [])])
    inks = [dice.any_colour() for _ in range(dice.randint(1, 3))]
    at_px = dice.uniform(0, width / 2) * dice.chance(0.4)
    end_px = min(width, at_px + dice.uniform(0.2, 1.2) * width)
    while at_px < end_px:
        side, ink, pen_px = height * dice.uniform(0.6, 2.5), dice.choice(inks), dice.randint(1, 3)
        x, y = int(at_px), dice.randint(0, height)
        if motif == "pictures":
            sticker(band, dice, (at_px, (height - side) / 2, side, side), dice.choice(drawings))
        elif motif == "stripes":
            cv2.line(band, (x, y), (int(x + side), dice.choice([y, 0])), ink, pen_px, cv2.LINE_AA)
        elif dice.chance(0.5):
            cv2.circle(band, (x, y), int(side / 3), ink, dice.choice([pen_px, -1]), cv2.LINE_AA)
        else:
            cv2.fillPoly(
                band, [((dice.array(4, 2) - 0.5) * side + (x, y)).astype(np.int32)], ink, cv2.LINE_AA
            )
        at_px += side * (dice.uniform(0.1, 0.5) if motif == "shapes" else dice.uniform(0.5, 1.1))
