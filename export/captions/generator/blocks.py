"""Captions as blocks of lines: subtitles, telops, titles, paragraphs, tags and columns."""

from dataclasses import replace

from edgekit_export.captions.generator.dice import Colour
from edgekit_export.captions.generator.graphics import add_frieze, add_icon
from edgekit_export.captions.generator.lettering import plain_look, subtitle_look, variety_look
from edgekit_export.captions.generator.painting import mean_colour, plate
from edgekit_export.captions.generator.screen import Line, Screen
from edgekit_export.captions.generator.typesetting import SQUARE


def add_tab(screen: Screen, x: float, y: float, em_px: float) -> None:
    """A word or two on a small plate that stands on (x, y), such as a place or a role."""
    dice, pixels = screen.dice, screen.pixels
    line = screen.set_line(screen.choose_type(em_px), em_px * dice.uniform(2, 6))
    pad, icon = em_px * dice.uniform(0.1, 0.35), line.height * dice.chance(0.3)
    rect = x, y - line.height - 2 * pad - 1, line.width + 2 * pad + icon, line.height + 2 * pad
    if not screen.claim(rect):
        return
    if boxed := dice.chance(0.7):
        plate(pixels, dice, rect, dice.any_colour())
    if icon:
        add_icon(screen, (x, rect[1] + pad, icon, icon))
    look = (plain_look if boxed and dice.chance(0.7) else variety_look)(dice, mean_colour(pixels, rect))
    screen.frame.captions.append(screen.write(line, x + pad + icon, rect[1] + pad, look))


def _block(
    screen: Screen, lines: list[Line], anchor: tuple[float, float], align: float, style: str, ground: str
) -> None:
    """Stacks lines. `anchor` shares out the frame's spare width and height; `align` each line's."""
    dice, pixels = screen.dice, screen.pixels
    em_px = min(line.em_px for line in lines)
    gap = max(2.5, em_px * dice.uniform(0.12, 0.6))
    width, height = max(line.width for line in lines), sum(line.height + gap for line in lines) - gap
    left, y = (screen.width - width) * anchor[0], (screen.height - height) * anchor[1]
    if dice.chance(0.07):  # sliding in, or cropped for another aspect
        left = dice.choice([0, screen.width - width]) + width * dice.uniform(-0.3, 0.3)
    pad_x, pad_y = em_px * dice.uniform(0.15, 0.9), em_px * dice.uniform(0.12, 0.5)
    whole = left - pad_x, y - pad_y, width + 2 * pad_x, height + 2 * pad_y
    if not screen.claim(whole):
        return
    colour: Colour = dice.dark() if style == "subtitle" and dice.chance(0.8) else dice.any_colour()
    rects = []
    for line in lines:
        rects.append((left + (width - line.width) * align, y, line.width, line.height))
        y += line.height + gap
    if ground == "box":
        plate(pixels, dice, whole, colour)
    elif ground == "band":
        plate(pixels, dice, (0, whole[1], screen.width, whole[3]), colour)
    for x, y, line_width, line_height in rects if ground == "strips" else ():
        strip = x - pad_x, y - gap / 2 - 1, line_width + 2 * pad_x, line_height + gap + 2
        plate(pixels, dice, strip, colour, plain=True)
    if style != "subtitle" and dice.chance(0.12):
        side = height * dice.uniform(0.4, 1.2)
        add_frieze(screen, (whole[0], whole[1] + dice.choice([-side, whole[3]]), whole[2], side))
    if style != "subtitle" and dice.chance(0.22):
        side = min(whole[3], em_px * 2.5) * dice.uniform(0.6, 1.3)
        x = whole[0] - side if dice.chance(0.7) else whole[0] + whole[2]
        if screen.claim((x + 1, whole[1], side - 2, side)):
            add_icon(screen, (x, whole[1], side, side))
    if style != "subtitle" and dice.chance(0.18):
        x = whole[0] + whole[2] * dice.uniform(-0.1, 0.3)
        add_tab(screen, x, whole[1], max(9, em_px * dice.uniform(0.5, 0.9)))
    make_look = {"subtitle": subtitle_look, "variety": variety_look, "plain": plain_look}[style]
    if ground and dice.chance(0.7):
        make_look = plain_look
    look = make_look(dice, mean_colour(pixels, rects[0]))
    for line, rect in zip(lines, rects, strict=True):
        screen.frame.captions.append(screen.write(line, rect[0], rect[1], look))
        if dice.chance(0.2):
            look = make_look(dice, mean_colour(pixels, whole))


def subtitles(screen: Screen) -> None:
    dice = screen.dice
    kind = screen.choose_type(dice.triangular(7, 32, 15))
    kind = replace(kind, case="upper" if dice.chance(0.12) else "")
    lengths = [screen.width * dice.uniform(0.15, 0.92) for _ in range(dice.weighted({1: 6, 2: 4, 3: 0.3}))]
    if dice.chance(0.22):
        lengths[-1] = kind.em_px * dice.uniform(1, 3.6)
    lines = [screen.set_line(kind, length) for length in lengths]
    if len(lines) == 2 and dice.chance(0.35):
        translation = replace(screen.choose_type(max(7, kind.em_px * 0.65), "en"), case="")
        lines[1] = screen.set_line(translation, lengths[1])
    low = dice.uniform(0.83, 0.995) if screen.width > screen.height else dice.uniform(0.55, 0.95)
    y = low if dice.chance(0.82) else dice.uniform(0.02, 0.9)
    x, align = (dice.gauss(0.5, 0.02), 0.5) if dice.chance(0.8) else (dice.uniform(0.02, 0.9), 0)
    ground = dice.weighted({"": 8, "strips": 1, "box": 0.7, "band": 0.5})
    _block(screen, lines, (x, y), align, "subtitle", ground)


def telop(screen: Screen) -> None:
    dice = screen.dice
    kind = screen.choose_type(dice.scale(15, 54))
    main = dice.chance(0.55)
    longest = screen.width * (dice.uniform(0.4, 0.96) if main else dice.uniform(0.1, 0.5))
    count, uneven = dice.choice([1, 1, 1, 2]), kind.face.language in SQUARE and dice.chance(0.3)
    longest = kind.em_px * dice.uniform(2, 5) if dice.chance(0.12) else longest
    lines = [screen.set_line(kind, longest * dice.uniform(0.7, 1), uneven=uneven) for _ in range(count)]
    if dice.chance(0.2):
        small = replace(kind, em_px=max(9, kind.em_px * dice.uniform(0.4, 0.7)))
        lines.insert(dice.choice([0, len(lines)]), screen.set_line(small, longest * 0.6))
    anchor = (dice.gauss(0.5, 0.1), dice.uniform(0.72, 0.97)) if main else (dice.random(), dice.random())
    ground = dice.weighted({"": 7, "box": 2.2, "strips": 0.4, "band": 0.4})
    _block(screen, lines, anchor, dice.choice([0, 0.5]), "variety", ground)


def title(screen: Screen) -> None:
    dice = screen.dice
    kind = screen.choose_type(dice.scale(30, 115))
    count = min(dice.randint(1, 3), int(screen.height * 0.55 / kind.em_px) or 1)
    lines = [screen.set_line(kind, screen.width * dice.uniform(0.4, 0.92)) for _ in range(count)]
    anchor = dice.choice([0.5, dice.uniform(0.05, 0.4)]), dice.uniform(0.1, 0.95)
    style, ground = dice.choice(["variety", "variety", "subtitle"]), dice.weighted({"": 4, "band": 1})
    _block(screen, lines, anchor, dice.choice([0, 0.5]), style, ground)


def paragraph(screen: Screen) -> None:
    dice = screen.dice
    kind = screen.choose_type(dice.uniform(9, 22))
    longest = min(screen.width * 0.9, kind.em_px * dice.uniform(7, 22))
    lines = [screen.set_line(kind, longest * dice.uniform(0.7, 1)) for _ in range(dice.randint(2, 7))]
    ground = dice.weighted({"box": 5, "strips": 2, "": 3})
    anchor = dice.uniform(0.1, 0.9), dice.triangular(0.05, 0.95, 0.75)
    _block(screen, lines, anchor, dice.choice([0, 0, 0.5]), "plain" if ground else "subtitle", ground)


def tag(screen: Screen) -> None:
    """A place, a source or the topic in a top corner; or a name and its role, lower down."""
    dice = screen.dice
    kind = screen.choose_type(dice.scale(7.5, 21))
    lines = [screen.set_line(kind, min(kind.em_px * dice.uniform(2.5, 14), screen.width * 0.8))]
    lines = [screen.set_line(kind, kind.em_px * dice.uniform(2, 3.5))] if dice.chance(0.12) else lines
    while len(lines) < 3 and dice.chance(0.45):
        kind = screen.choose_type(max(7.5, min(24, kind.em_px * dice.uniform(0.6, 1.2))))
        lines.append(screen.set_line(kind, min(kind.em_px * dice.uniform(3, 16), screen.width * 0.8)))
    right = dice.chance(0.35)
    x = dice.uniform(0.02, 0.22)
    y = dice.weighted({dice.uniform(0, 0.16): 5, dice.uniform(0.65, 0.93): 3, dice.random(): 1.5})
    ground = dice.weighted({"strips": 3, "box": 3.5, "": 3.5})
    style = dice.choice(["subtitle", "variety"]) if not ground or dice.chance(0.3) else "plain"
    _block(screen, lines, (1 - x if right else x, y), right and dice.chance(0.6), style, ground)


def label_row(screen: Screen) -> None:
    """Names under the guests, or the cells of a score board."""
    dice = screen.dice
    kind, count, y = screen.choose_type(dice.uniform(7.5, 16)), dice.randint(2, 6), dice.uniform(0.55, 0.97)
    for index in range(count):
        room = screen.width / count - 3 * kind.em_px
        line = screen.set_line(kind, min(kind.em_px * dice.uniform(2.5, 7), room))
        _block(screen, [line], ((index + 0.5) / count, y), 0, "plain", "box")


def columns(screen: Screen) -> None:
    dice, pixels = screen.dice, screen.pixels
    kind = screen.choose_type(dice.scale(11, 36), screen.materials.typesetter.language(dice, SQUARE))
    kind = replace(kind, spacing_em=dice.uniform(0.05, 0.4)) if dice.chance(0.25) else kind
    places = {dice.uniform(0.78, 0.96): 5, dice.uniform(0.1, 0.25): 3, dice.random(): 1}
    x = screen.width * dice.weighted(places)
    top, boxed = screen.height * dice.uniform(0.04, 0.3), dice.chance(0.4)
    make_look = plain_look if boxed else dice.choice([subtitle_look, variety_look, plain_look])
    for _ in range(dice.choice([1, 1, 2, 2, 3])):
        line = screen.set_line(kind, (screen.height - top) * dice.uniform(0.35, 0.9), vertical=True)
        pad = kind.em_px * dice.uniform(0.12, 0.35)
        x -= line.width + 2 * pad + 1
        rect = x - pad, top - pad, line.width + 2 * pad, line.height + 2 * pad
        if x < 0 or not screen.claim(rect):
            return
        if boxed:
            plate(pixels, dice, rect, dice.any_colour())
        screen.frame.captions.append(screen.write(line, x, top, make_look(dice, mean_colour(pixels, rect))))
        x -= pad
        top += kind.em_px * dice.uniform(0, 2) * dice.chance(0.5)
