"""Overlays that are no captions: icons, friezes, logos and ornaments."""

from dataclasses import replace

import cv2

from edgekit_export.captions.generator.lettering import Look, plain_look, variety_look
from edgekit_export.captions.generator.painting import Rect, decorate, mean_colour, plate, sticker
from edgekit_export.captions.generator.screen import Screen


def add_icon(screen: Screen, rect: Rect) -> None:
    dice, materials = screen.dice, screen.materials
    if materials.drawings and dice.chance(0.75):
        sticker(screen.pixels, dice, rect, dice.choice(materials.drawings))
    elif materials.photos and min(rect[2:]) > 25:
        sticker(screen.pixels, dice, rect, dice.choice(materials.photos).pixels)
    else:
        plate(screen.pixels, dice, rect, dice.any_colour())


def add_frieze(screen: Screen, rect: Rect) -> None:
    """A decorated band without text, where a line could have been."""
    dice, pixels, (x, y, width, height) = screen.dice, screen.pixels, rect
    if height > 45 or not screen.claim((x, y + 1, width, height - 2)):
        return
    plate(pixels, dice, rect, dice.any_colour(), plain=dice.chance(0.5))
    band = pixels[max(0, int(y)) : max(0, int(y + height)), max(0, int(x)) : max(0, int(x + width))]
    if band.size:
        decorate(band, dice, screen.materials.drawings)


def add_logo(screen: Screen, rect: Rect) -> None:
    dice, (x, y, width, height) = screen.dice, rect
    if not screen.claim(rect):
        return
    if dice.chance(0.35):
        add_icon(screen, rect)
        return
    boxed = dice.chance(0.5) or width < 1.3 * height
    if boxed:
        plate(screen.pixels, dice, rect, dice.any_colour())
    ground = mean_colour(screen.pixels, rect)
    if width > 2 * height and dice.chance(0.6):
        add_icon(screen, (x, y, height, height))
        x, width = x + height, width - height
    count = 2 if width < 1.6 * height else 1
    for row in range(count):
        kind = replace(screen.choose_type(height / count * 0.75), case="upper")
        line = screen.set_line(kind, kind.em_px * dice.uniform(2, 3.5))
        line = replace(line, width=width * 0.88, height=height / count * dice.uniform(0.6, 0.85))
        look = dice.choice([plain_look, variety_look])(dice, ground)
        if not boxed and dice.chance(0.5):
            look = Look([(255, 255, 255)], opacity=dice.uniform(0.3, 0.8), bold_em=0.03)
        box = screen.write(line, x + 0.06 * width, y + height / count * (row + 0.1), look)
        # A see-through mark is plainly a logo; any other might be a short caption.
        (screen.frame.scene_text if look.opacity < 1 else screen.frame.doubtful).append(box)


def corner_logo(screen: Screen) -> None:
    dice = screen.dice
    height = dice.uniform(14, 42)
    width = min(120, height * dice.uniform(1, 4))
    x, y = dice.uniform(8, 40), dice.uniform(6, 28)
    x = screen.width - width - x if dice.chance(0.6) else x
    add_logo(screen, (x, screen.height - height - y if dice.chance(0.2) else y, width, height))


def ornament(screen: Screen) -> None:
    """Graphics without text, so that a crisp plate alone is not taken for a caption."""
    dice = screen.dice
    side, count = dice.scale(10, 60), dice.choice([1, 1, 3, 6])
    x, y = dice.uniform(0, screen.width - side), dice.uniform(0, screen.height - side)
    pitch, bar = side * dice.uniform(1.05, 1.6), dice.chance(0.35)
    if not screen.claim((x, y, pitch * count, side)):
        return
    if bar:
        plate(screen.pixels, dice, (x, y, pitch * count, side), dice.any_colour())
    for index in range(count):
        add_icon(screen, (x + index * pitch, y, side, side))
    if dice.chance(0.2):
        cv2.line(screen.pixels, (int(x), int(y)), (int(x + pitch * count), int(y)), dice.light(), 2)
