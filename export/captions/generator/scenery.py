"""What the camera saw: photos, cartoons, patterns that pass for text, and signs."""

import cv2
import numpy as np

from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.painting import flat, gradient, sticker
from edgekit_export.captions.generator.signboards import add_sign


def _photo(dice: Dice, materials: Materials, width: int, height: int) -> Frame:
    """A view into one photo. It often closes in on a real sign, the best lesson in what is no caption."""
    if not materials.photos:
        return Frame(_graphic(dice, materials, width, height))
    photo = dice.choice(materials.photos)
    if dice.chance(0.5):
        photo = max(dice.choices(materials.photos, k=6), key=lambda candidate: bool(candidate.scene_text))
    rows, columns = photo.pixels.shape[:2]
    zoom = max(width / columns, height / rows) * dice.scale(0.6, 1.5)
    centre = columns * dice.uniform(0.35, 0.65), rows * dice.uniform(0.3, 0.7)
    target = width / 2, height / 2
    if photo.scene_text and dice.chance(0.6):
        x, y, sign_width, sign_height = dice.choice(photo.scene_text)
        zoom = float(np.clip(dice.scale(9, 45) / min(sign_width, sign_height), 0.7, 2.6))
        centre = x + sign_width / 2, y + sign_height / 2
        target = width * dice.uniform(0.15, 0.85), height * dice.uniform(0.1, 0.9)
    transform: np.ndarray = cv2.getRotationMatrix2D(centre, dice.gauss(0, 4) * dice.chance(0.6), zoom)
    transform[0, :2] *= dice.scale(0.85, 1.25) * (-1 if dice.chance(0.15 if photo.scene_text else 0.5) else 1)
    transform[:, 2] = target - transform[:, :2] @ centre
    pixels = cv2.warpAffine(photo.pixels, transform, (width, height), borderMode=cv2.BORDER_REFLECT)
    return photo.moved(pixels, transform)


def _graphic(dice: Dice, materials: Materials, width: int, height: int) -> np.ndarray:
    """A cartoon, a slide or a studio's computer graphics."""
    if dice.chance(0.4):
        pixels = flat(width, height, dice.any_colour())
    else:
        pixels = gradient(width, height, [dice.any_colour() for _ in range(3)], across=dice.chance(0.3))
    outlined = dice.chance(0.5)
    for _ in range(dice.choice([0, 2, 6, 20])):
        points = (dice.array(1, 2) + (dice.array(dice.randint(3, 6), 2) - 0.5) * dice.scale(0.1, 1.5)) * width
        cv2.fillPoly(pixels, [points.astype(np.int32)], dice.colour(), cv2.LINE_AA)
        if outlined:
            cv2.polylines(pixels, [points.astype(np.int32)], True, dice.dark(), 1, cv2.LINE_AA)
    for _ in range(dice.choice([0, 1, 3, 6]) if materials.drawings else 0):
        side = dice.scale(30, 380)
        rect = dice.uniform(0, width) - side / 2, dice.uniform(0, height) - side / 2, side, side
        sticker(pixels, dice, rect, dice.choice(materials.drawings))
    return pixels


def _add_pattern(pixels: np.ndarray, dice: Dice) -> None:
    """Rows of keys, windows, lamps, books or stripes."""
    pitch_x, pitch_y, rows = dice.scale(4, 30), dice.scale(8, 40), dice.choice([1, 1, 2, 4, 8])
    left, top = dice.uniform(-50, pixels.shape[1]), dice.uniform(-20, pixels.shape[0])
    colour, round_, varied = dice.any_colour(), dice.chance(0.3), dice.chance(0.4)
    duty, tilt = dice.uniform(0.3, 0.8), dice.gauss(0, 0.1) * dice.chance(0.6)
    for column in range(dice.randint(4, 30)):
        for row in range(rows):
            x, y = int(left + column * pitch_x), int(top + row * pitch_y + column * pitch_x * tilt)
            colour = dice.colour() if varied else colour
            if round_:
                cv2.circle(pixels, (x, y), int(pitch_x * duty / 2), colour, -1, cv2.LINE_AA)
            else:
                cv2.rectangle(pixels, (x, y), (int(x + pitch_x * duty), int(y + pitch_y * 0.7)), colour, -1)


def _add_lights(pixels: np.ndarray, dice: Dice) -> None:
    """A city at night, a crowd's phones or glitter: a band of crisp specks."""
    rows, columns = pixels.shape[:2]
    middle, spread = rows * dice.uniform(0.3, 1), dice.scale(3, 40)
    colours = [dice.light() for _ in range(3)]
    for x, y, length in dice.array(dice.randint(60, 700), 3).tolist():
        start = int(x * columns), int(middle + spread * (2 * y - 1))
        cv2.line(
            pixels, start, (start[0] + int(9 * length**6), start[1]), dice.choice(colours), 1, cv2.LINE_AA
        )


def _grade(pixels: np.ndarray, dice: Dice) -> np.ndarray:
    """Exposure, white balance and focus, which overlays do not share."""
    gain = dice.uniform(0.25, 0.7) if dice.chance(0.17) else dice.uniform(0.8, 1.3)
    lift = dice.uniform(60, 170) if dice.chance(0.06) else dice.uniform(-15, 15)
    saturation = 0 if dice.chance(0.04) else dice.uniform(0.6, 1.6)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    mix = mix[dice.sample(range(3), 3)] if dice.chance(0.25) else mix
    mix = mix * gain * (1 - max(lift, 0) / 255) * (0.88 + 0.24 * dice.array(3, 1))
    pixels = cv2.transform(pixels, np.hstack([mix, np.full((3, 1), lift)]))
    if dice.chance(0.1):
        return cv2.GaussianBlur(pixels, (0, 0), dice.scale(0.6, 3))
    if dice.chance(0.45):  # enlarged photos are soft, and sharpness alone must not give a caption away
        amount = dice.uniform(0.4, 1.8)
        return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 1.1), -amount, 0)
    return pixels


def _inset(frame: Frame, part: Frame, x: int, y: int) -> None:
    rows, columns = part.pixels.shape[:2]
    frame.pixels[y : y + rows, x : x + columns] = part.pixels
    for mine, theirs in zip(frame.labels, part.labels, strict=True):
        mine += [
            (x + a, y + b, c, d) for a, b, c, d in theirs if 0 < a + c / 2 < columns and 0 < b + d / 2 < rows
        ]


def make_scene(dice: Dice, materials: Materials, width: int, height: int) -> Frame:
    kind = dice.weighted({"photo": 6.3, "patchwork": 1.6, "graphic": 1.1, "windows": 1})
    if kind in ("graphic", "windows"):
        frame = Frame(_graphic(dice, materials, width, height))
    else:
        frame = _photo(dice, materials, width, height)
    if kind == "patchwork":
        for _ in range(dice.randint(1, 3)):
            size = int(width * dice.uniform(0.25, 0.6)), int(height * dice.uniform(0.3, 1))
            corner = dice.randint(0, width - size[0]), dice.randint(0, height - size[1])
            _inset(frame, _photo(dice, materials, *size), *corner)
    elif kind == "windows":
        count, rim_px = dice.choice([1, 2, 2, 3, 4]), dice.randint(2, 24)
        size = (width - rim_px) // count - rim_px, int(height * dice.uniform(0.5, 0.8))
        for index in range(count):
            _inset(frame, _photo(dice, materials, *size), rim_px + index * (size[0] + rim_px), rim_px)
    if dice.chance(0.15):
        _add_pattern(frame.pixels, dice)
    for _ in range(0 if kind == "graphic" else dice.weighted({0: 5, 1: 2.6, 2: 1.4, 4: 0.8})):
        add_sign(frame, dice, materials)
    frame.pixels = _grade(frame.pixels, dice)
    if dice.chance(0.04):
        frame.pixels //= dice.randint(1, 4)
        _add_lights(frame.pixels, dice)
    if dice.chance(0.12):
        bars = frame.pixels if dice.chance(0.7) else frame.pixels.swapaxes(0, 1)
        thickness = int(len(bars) * dice.uniform(0.05, 0.2))
        bars[:thickness] = bars[-thickness:] = dice.randint(0, 16)
    return frame
