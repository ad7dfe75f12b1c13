"""The lower third of a news programme."""

from dataclasses import replace

from edgekit_export.captions.generator.blocks import add_tab
from edgekit_export.captions.generator.dice import Colour
from edgekit_export.captions.generator.graphics import add_frieze, add_icon, add_logo
from edgekit_export.captions.generator.lettering import plain_look, variety_look
from edgekit_export.captions.generator.painting import Rect, mean_colour, plate
from edgekit_export.captions.generator.screen import Screen


def _strap_row(screen: Screen, rect: Rect, em_px: float, colour: Colour, ticker: bool) -> None:
    dice, pixels = screen.dice, screen.pixels
    x, y, width, height = rect
    right = x + width
    plate(pixels, dice, rect, colour)
    if dice.chance(0.4):  # a heading in a box of its own
        line = screen.set_line(screen.choose_type(em_px * dice.uniform(0.7, 1)), em_px * dice.uniform(2, 5))
        cell = x, y, line.width + em_px * dice.scale(0.25, 1.5), height
        plate(pixels, dice, cell, dice.any_colour(), plain=True)
        look = plain_look(dice, mean_colour(pixels, cell))
        corner = x + (cell[2] - line.width) / 2, y + (height - line.height) / 2
        screen.frame.captions.append(screen.write(line, *corner, look))
        x += cell[2]
    kind = screen.choose_type(em_px)
    look = (variety_look if dice.chance(0.15) else plain_look)(dice, mean_colour(pixels, rect))
    x += em_px * dice.scale(0.15, 1.2)
    while right - x > 3 * em_px:
        room = right - x + (2 * em_px if ticker and right >= screen.width else -0.3 * em_px)
        line = screen.set_line(kind, room * min(1, dice.uniform(0.35, 1.35)))
        if line.height > height - 1.5:
            line = replace(line, height=height - 1.5)
        x += 0 if ticker else max(0, room - line.width) * dice.choice([0, 0, 0.5, 0.5, 1])
        screen.frame.captions.append(screen.write(line, x, y + (height - line.height) / 2, look))
        if not ticker:
            return
        gap = em_px * dice.uniform(2, 4)
        if dice.chance(0.5):
            add_icon(screen, (x + line.width + (gap - em_px) / 2, y + (height - em_px) / 2, em_px, em_px))
        x += line.width + gap


def strap(screen: Screen) -> None:
    """A news lower third, from the bottom up: ticker, second line, headline, heading."""
    dice = screen.dice
    bottom = screen.height * (1 if dice.chance(0.35) else dice.uniform(0.86, 0.98))
    left = 0 if dice.chance(0.35) else screen.width * dice.uniform(0.03, 0.2)
    right = screen.width - (0 if dice.chance(0.4) else screen.width * dice.uniform(0.03, 0.25))
    rows = [(dice.uniform(8, 18), "ticker")] * dice.chance(0.5)
    rows += [(dice.uniform(9, 19), "second line")] * dice.chance(0.45)
    rows += [(dice.uniform(14, 33), "headline")]
    rows += [(dice.uniform(9, 17), "heading")] * dice.chance(0.35)
    y, colour = bottom, dice.any_colour()
    for em_px, role in rows:
        height = round(em_px * dice.uniform(1.15, 1.75))
        y -= height
        rect = left, y, (right - left) * (dice.uniform(0.2, 0.5) if role == "heading" else 1), height
        colour = dice.any_colour() if dice.chance(0.7) else colour
        if em_px < 19 and dice.chance(0.2):
            add_frieze(screen, rect)
        elif screen.claim(rect):
            _strap_row(screen, rect, em_px, colour, role == "ticker")
        y -= dice.choice([0, 0, 1, 3])
    if dice.chance(0.3):
        add_tab(screen, dice.uniform(left, right - 60), y, dice.uniform(9, 20))
    for x, room in ((0, left), (right, screen.width - right)):
        if room > 40 and dice.chance(0.6):
            side = min(room - 4, bottom - y, 75)
            add_logo(screen, (x + (room - side) / 2, bottom - side, side, side))
