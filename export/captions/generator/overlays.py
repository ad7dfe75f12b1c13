"""What the broadcaster adds, laid out the way that programmes do it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgekit.boxes import overlap_areas
from edgekit_export.captions.generator.dice import Colour, Dice
from edgekit_export.captions.generator.lettering import Look, plain_look, subtitle_look, variety_look, write
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.painting import Rect, decorate, mean_colour, plate, sticker
from edgekit_export.captions.generator.typesetting import EM_PX, SQUARE, Face, set_line


@dataclass(frozen=True)
class _Type:
    face: Face
    em_px: float
    case: str
    spacing_em: float
    stretch: float


@dataclass(frozen=True)
class _Line:
    mask: np.ndarray
    em_px: float
    width: float
    height: float


class Overlays:
    """Adds overlays to one frame. None is placed over another."""

    def __init__(self, frame: Frame, dice: Dice, materials: Materials) -> None:
        self.frame, self.dice, self.materials = frame, dice, materials
        self.height, self.width = frame.pixels.shape[:2]
        self.language = materials.typesetter.language(dice)
        self._taken: list[Rect] = []

    def _type(self, em_px: float, language: str = "") -> _Type:
        dice = self.dice
        language = language or (self.language if dice.chance(0.9) else "en")
        face = self.materials.typesetter.face(dice, language)
        case = dice.weighted({"": 5, "upper": 3.5, "title": 1.5})
        spacing_em = dice.uniform(0.1, 0.55) if dice.chance(0.08) else dice.uniform(-0.04, 0.06)
        # Alphabets fill less of their em than Han and Hangul do, and Nastaliq more.
        em_px *= 1 if face.language in SQUARE else 0.85 if face.language == "ur" else 1.15
        return _Type(face, em_px, case, spacing_em, dice.uniform(0.65, 1.2) if dice.chance(0.4) else 1)

    def _line(self, kind: _Type, length_px: float, vertical: bool = False, uneven: bool = False) -> _Line:
        stretch = 1 if vertical else kind.stretch
        length_em = min(length_px / kind.em_px / stretch, 48)
        mask = set_line(
            self.dice,
            kind.face,
            length_em,
            case=kind.case,
            spacing_em=kind.spacing_em,
            vertical=vertical,
            uneven=uneven,
        )
        scale = kind.em_px / EM_PX
        return _Line(mask, kind.em_px, mask.shape[1] * scale * stretch, mask.shape[0] * scale)

    def _claim(self, rect: Rect) -> bool:
        if overlap_areas([rect], self._taken).any():
            return False
        self._taken.append(rect)
        return True

    def _write(self, line: _Line, x: float, y: float, look: Look) -> Rect:
        return write(
            self.frame.pixels, self.dice, line.mask, (x, y, line.width, line.height), line.em_px, look
        )

    def _icon(self, rect: Rect) -> None:
        dice, materials = self.dice, self.materials
        if materials.drawings and dice.chance(0.75):
            sticker(self.frame.pixels, dice, rect, dice.choice(materials.drawings))
        elif materials.photos and min(rect[2:]) > 25:
            sticker(self.frame.pixels, dice, rect, dice.choice(materials.photos).pixels)
        else:
            plate(self.frame.pixels, dice, rect, dice.any_colour())

    def _frieze(self, rect: Rect) -> None:
        """A decorated band without text, where a line could have been."""
        dice, pixels, (x, y, width, height) = self.dice, self.frame.pixels, rect
        if height > 45 or not self._claim((x, y + 1, width, height - 2)):
            return
        plate(pixels, dice, rect, dice.any_colour(), plain=dice.chance(0.5))
        band = pixels[max(0, int(y)) : max(0, int(y + height)), max(0, int(x)) : max(0, int(x + width))]
        if band.size:
            decorate(band, dice, self.materials.drawings)

    def _tab(self, x: float, y: float, em_px: float) -> None:
        """A word or two on a small plate that stands on (x, y), such as a place or a role."""
        dice, pixels = self.dice, self.frame.pixels
        line = self._line(self._type(em_px), em_px * dice.uniform(2, 6))
        pad, icon = em_px * dice.uniform(0.1, 0.35), line.height * dice.chance(0.3)
        rect = x, y - line.height - 2 * pad - 1, line.width + 2 * pad + icon, line.height + 2 * pad
        if not self._claim(rect):
            return
        if boxed := dice.chance(0.7):
            plate(pixels, dice, rect, dice.any_colour())
        if icon:
            self._icon((x, rect[1] + pad, icon, icon))
        look = (plain_look if boxed and dice.chance(0.7) else variety_look)(dice, mean_colour(pixels, rect))
        self.frame.captions.append(self._write(line, x + pad + icon, rect[1] + pad, look))

    def _block(
        self, lines: list[_Line], anchor: tuple[float, float], align: float, style: str, ground: str
    ) -> None:
        """Stacks lines. `anchor` shares out the frame's spare width and height; `align` each line's."""
        dice, pixels = self.dice, self.frame.pixels
        em_px = min(line.em_px for line in lines)
        gap = max(2.5, em_px * dice.uniform(0.12, 0.6))
        width, height = max(line.width for line in lines), sum(line.height + gap for line in lines) - gap
        left, y = (self.width - width) * anchor[0], (self.height - height) * anchor[1]
        if dice.chance(0.07):  # sliding in, or cropped for another aspect
            left = dice.choice([0, self.width - width]) + width * dice.uniform(-0.3, 0.3)
        pad_x, pad_y = em_px * dice.uniform(0.15, 0.9), em_px * dice.uniform(0.12, 0.5)
        whole = left - pad_x, y - pad_y, width + 2 * pad_x, height + 2 * pad_y
        if not self._claim(whole):
            return
        colour: Colour = dice.dark() if style == "subtitle" and dice.chance(0.8) else dice.any_colour()
        rects = []
        for line in lines:
            rects.append((left + (width - line.width) * align, y, line.width, line.height))
            y += line.height + gap
        if ground == "box":
            plate(pixels, dice, whole, colour)
        elif ground == "band":
            plate(pixels, dice, (0, whole[1], self.width, whole[3]), colour)
        for x, y, line_width, line_height in rects if ground == "strips" else ():
            strip = x - pad_x, y - gap / 2 - 1, line_width + 2 * pad_x, line_height + gap + 2
            plate(pixels, dice, strip, colour, plain=True)
        if style != "subtitle" and dice.chance(0.12):
            side = height * dice.uniform(0.4, 1.2)
            self._frieze((whole[0], whole[1] + dice.choice([-side, whole[3]]), whole[2], side))
        if style != "subtitle" and dice.chance(0.22):
            side = min(whole[3], em_px * 2.5) * dice.uniform(0.6, 1.3)
            x = whole[0] - side if dice.chance(0.7) else whole[0] + whole[2]
            if self._claim((x + 1, whole[1], side - 2, side)):
                self._icon((x, whole[1], side, side))
        if style != "subtitle" and dice.chance(0.18):
            self._tab(
                whole[0] + whole[2] * dice.uniform(-0.1, 0.3),
                whole[1],
                max(9, em_px * dice.uniform(0.5, 0.9)),
            )
        make_look = {"subtitle": subtitle_look, "variety": variety_look, "plain": plain_look}[style]
        if ground and dice.chance(0.7):
            make_look = plain_look
        look = make_look(dice, mean_colour(pixels, rects[0]))
        for line, rect in zip(lines, rects, strict=True):
            self.frame.captions.append(self._write(line, rect[0], rect[1], look))
            if dice.chance(0.2):
                look = make_look(dice, mean_colour(pixels, whole))

    def subtitles(self) -> None:
        dice = self.dice
        kind = self._type(dice.triangular(7, 32, 15))
        kind = replace(kind, case="upper" if dice.chance(0.12) else "")
        lengths = [self.width * dice.uniform(0.15, 0.92) for _ in range(dice.weighted({1: 6, 2: 4, 3: 0.3}))]
        if dice.chance(0.22):
            lengths[-1] = kind.em_px * dice.uniform(1, 3.6)
        lines = [self._line(kind, length) for length in lengths]
        if len(lines) == 2 and dice.chance(0.35):
            lines[1] = self._line(replace(self._type(max(7, kind.em_px * 0.65), "en"), case=""), lengths[1])
        low = dice.uniform(0.83, 0.995) if self.width > self.height else dice.uniform(0.55, 0.95)
        y = low if dice.chance(0.82) else dice.uniform(0.02, 0.9)
        x, align = (dice.gauss(0.5, 0.02), 0.5) if dice.chance(0.8) else (dice.uniform(0.02, 0.9), 0)
        ground = dice.weighted({"": 8, "strips": 1, "box": 0.7, "band": 0.5})
        self._block(lines, (x, y), align, "subtitle", ground)

    def telop(self) -> None:
        dice = self.dice
        kind = self._type(dice.scale(15, 54))
        main = dice.chance(0.55)
        longest = self.width * (dice.uniform(0.4, 0.96) if main else dice.uniform(0.1, 0.5))
        count, uneven = dice.choice([1, 1, 1, 2]), kind.face.language in SQUARE and dice.chance(0.3)
        longest = kind.em_px * dice.uniform(2, 5) if dice.chance(0.12) else longest
        lines = [self._line(kind, longest * dice.uniform(0.7, 1), uneven=uneven) for _ in range(count)]
        if dice.chance(0.2):
            small = replace(kind, em_px=max(9, kind.em_px * dice.uniform(0.4, 0.7)))
            lines.insert(dice.choice([0, len(lines)]), self._line(small, longest * 0.6))
        anchor = (dice.gauss(0.5, 0.1), dice.uniform(0.72, 0.97)) if main else (dice.random(), dice.random())
        ground = dice.weighted({"": 7, "box": 2.2, "strips": 0.4, "band": 0.4})
        self._block(lines, anchor, dice.choice([0, 0.5]), "variety", ground)

    def title(self) -> None:
        dice = self.dice
        kind = self._type(dice.scale(30, 115))
        count = min(dice.randint(1, 3), int(self.height * 0.55 / kind.em_px) or 1)
        lines = [self._line(kind, self.width * dice.uniform(0.4, 0.92)) for _ in range(count)]
        anchor = dice.choice([0.5, dice.uniform(0.05, 0.4)]), dice.uniform(0.1, 0.95)
        style, ground = dice.choice(["variety", "variety", "subtitle"]), dice.weighted({"": 4, "band": 1})
        self._block(lines, anchor, dice.choice([0, 0.5]), style, ground)

    def paragraph(self) -> None:
        dice = self.dice
        kind = self._type(dice.uniform(9, 22))
        longest = min(self.width * 0.9, kind.em_px * dice.uniform(7, 22))
        lines = [self._line(kind, longest * dice.uniform(0.7, 1)) for _ in range(dice.randint(2, 7))]
        ground = dice.weighted({"box": 5, "strips": 2, "": 3})
        anchor = dice.uniform(0.1, 0.9), dice.triangular(0.05, 0.95, 0.75)
        self._block(lines, anchor, dice.choice([0, 0, 0.5]), "plain" if ground else "subtitle", ground)

    def tag(self) -> None:
        """A place, a source or the topic in a top corner; or a name and its role, lower down."""
        dice = self.dice
        kind = self._type(dice.scale(7.5, 21))
        lines = [self._line(kind, min(kind.em_px * dice.uniform(2.5, 14), self.width * 0.8))]
        lines = [self._line(kind, kind.em_px * dice.uniform(2, 3.5))] if dice.chance(0.12) else lines
        while len(lines) < 3 and dice.chance(0.45):
            kind = self._type(max(7.5, min(24, kind.em_px * dice.uniform(0.6, 1.2))))
            lines.append(self._line(kind, min(kind.em_px * dice.uniform(3, 16), self.width * 0.8)))
        right = dice.chance(0.35)
        x = dice.uniform(0.02, 0.22)
        y = dice.weighted({dice.uniform(0, 0.16): 5, dice.uniform(0.65, 0.93): 3, dice.random(): 1.5})
        ground = dice.weighted({"strips": 3, "box": 3.5, "": 3.5})
        style = dice.choice(["subtitle", "variety"]) if not ground or dice.chance(0.3) else "plain"
        self._block(lines, (1 - x if right else x, y), right and dice.chance(0.6), style, ground)

    def label_row(self) -> None:
        """Names under the guests, or the cells of a score board."""
        dice = self.dice
        kind, count, y = self._type(dice.uniform(7.5, 16)), dice.randint(2, 6), dice.uniform(0.55, 0.97)
        for index in range(count):
            line = self._line(
                kind, min(kind.em_px * dice.uniform(2.5, 7), self.width / count - 3 * kind.em_px)
            )
            self._block([line], ((index + 0.5) / count, y), 0, "plain", "box")

    def columns(self) -> None:
        dice, pixels = self.dice, self.frame.pixels
        kind = self._type(dice.scale(11, 36), self.materials.typesetter.language(dice, SQUARE))
        kind = replace(kind, spacing_em=dice.uniform(0.05, 0.4)) if dice.chance(0.25) else kind
        x = self.width * dice.weighted(
            {dice.uniform(0.78, 0.96): 5, dice.uniform(0.1, 0.25): 3, dice.random(): 1}
        )
        top, boxed = self.height * dice.uniform(0.04, 0.3), dice.chance(0.4)
        make_look = plain_look if boxed else dice.choice([subtitle_look, variety_look, plain_look])
        for _ in range(dice.choice([1, 1, 2, 2, 3])):
            line = self._line(kind, (self.height - top) * dice.uniform(0.35, 0.9), vertical=True)
            pad = kind.em_px * dice.uniform(0.12, 0.35)
            x -= line.width + 2 * pad + 1
            rect = x - pad, top - pad, line.width + 2 * pad, line.height + 2 * pad
            if x < 0 or not self._claim(rect):
                return
            if boxed:
                plate(pixels, dice, rect, dice.any_colour())
            self.frame.captions.append(self._write(line, x, top, make_look(dice, mean_colour(pixels, rect))))
            x -= pad
            top += kind.em_px * dice.uniform(0, 2) * dice.chance(0.5)

    def _strap_row(self, rect: Rect, em_px: float, colour: Colour, ticker: bool) -> None:
        dice, pixels = self.dice, self.frame.pixels
        x, y, width, height = rect
        right = x + width
        plate(pixels, dice, rect, colour)
        if dice.chance(0.4):  # a heading in a box of its own
            line = self._line(self._type(em_px * dice.uniform(0.7, 1)), em_px * dice.uniform(2, 5))
            cell = x, y, line.width + em_px * dice.scale(0.25, 1.5), height
            plate(pixels, dice, cell, dice.any_colour(), plain=True)
            look = plain_look(dice, mean_colour(pixels, cell))
            corner = x + (cell[2] - line.width) / 2, y + (height - line.height) / 2
            self.frame.captions.append(self._write(line, *corner, look))
            x += cell[2]
        kind = self._type(em_px)
        look = (variety_look if dice.chance(0.15) else plain_look)(dice, mean_colour(pixels, rect))
        x += em_px * dice.scale(0.15, 1.2)
        while right - x > 3 * em_px:
            room = right - x + (2 * em_px if ticker and right >= self.width else -0.3 * em_px)
            line = self._line(kind, room * min(1, dice.uniform(0.35, 1.35)))
            if line.height > height - 1.5:
                line = replace(line, height=height - 1.5)
            x += 0 if ticker else max(0, room - line.width) * dice.choice([0, 0, 0.5, 0.5, 1])
            self.frame.captions.append(self._write(line, x, y + (height - line.height) / 2, look))
            if not ticker:
                return
            gap = em_px * dice.uniform(2, 4)
            if dice.chance(0.5):
                self._icon((x + line.width + (gap - em_px) / 2, y + (height - em_px) / 2, em_px, em_px))
            x += line.width + gap

    def strap(self) -> None:
        """A news lower third, from the bottom up: ticker, second line, headline, heading."""
        dice = self.dice
        bottom = self.height * (1 if dice.chance(0.35) else dice.uniform(0.86, 0.98))
        left = 0 if dice.chance(0.35) else self.width * dice.uniform(0.03, 0.2)
        right = self.width - (0 if dice.chance(0.4) else self.width * dice.uniform(0.03, 0.25))
        rows = [(dice.uniform(8, 18), "ticker")] * dice.chance(0.5) + [
            (dice.uniform(9, 19), "")
        ] * dice.chance(0.45)
        rows += [(dice.uniform(14, 33), "")] + [(dice.uniform(9, 17), "heading")] * dice.chance(0.35)
        y, colour = bottom, dice.any_colour()
        for em_px, role in rows:
            height = round(em_px * dice.uniform(1.15, 1.75))
            y -= height
            rect = left, y, (right - left) * (dice.uniform(0.2, 0.5) if role == "heading" else 1), height
            colour = dice.any_colour() if dice.chance(0.7) else colour
            if em_px < 19 and dice.chance(0.2):
                self._frieze(rect)
            elif self._claim(rect):
                self._strap_row(rect, em_px, colour, role == "ticker")
            y -= dice.choice([0, 0, 1, 3])
        if dice.chance(0.3):
            self._tab(dice.uniform(left, right - 60), y, dice.uniform(9, 20))
        for x, room in ((0, left), (right, self.width - right)):
            if room > 40 and dice.chance(0.6):
                side = min(room - 4, bottom - y, 75)
                self._logo((x + (room - side) / 2, bottom - side, side, side))

    def _logo(self, rect: Rect) -> None:
        dice, (x, y, width, height) = self.dice, rect
        if not self._claim(rect):
            return
        if dice.chance(0.35):
            self._icon(rect)
            return
        boxed = dice.chance(0.5) or width < 1.3 * height
        if boxed:
            plate(self.frame.pixels, dice, rect, dice.any_colour())
        ground = mean_colour(self.frame.pixels, rect)
        if width > 2 * height and dice.chance(0.6):
            self._icon((x, y, height, height))
            x, width = x + height, width - height
        count = 2 if width < 1.6 * height else 1
        for row in range(count):
            kind = replace(self._type(height / count * 0.75), case="upper")
            line = self._line(kind, kind.em_px * dice.uniform(2, 3.5))
            line = replace(line, width=width * 0.88, height=height / count * dice.uniform(0.6, 0.85))
            look = dice.choice([plain_look, variety_look])(dice, ground)
            if not boxed and dice.chance(0.5):
                look = Look([(255, 255, 255)], opacity=dice.uniform(0.3, 0.8), bold_em=0.03)
            box = self._write(line, x + 0.06 * width, y + height / count * (row + 0.1), look)
            # A see-through mark is plainly a logo; any other might be a short caption.
            (self.frame.scene_text if look.opacity < 1 else self.frame.doubtful).append(box)

    def corner_logo(self) -> None:
        dice = self.dice
        height = dice.uniform(14, 42)
        width = min(120, height * dice.uniform(1, 4))
        x, y = dice.uniform(8, 40), dice.uniform(6, 28)
        x = self.width - width - x if dice.chance(0.6) else x
        self._logo((x, self.height - height - y if dice.chance(0.2) else y, width, height))

    def ornament(self) -> None:
        """Graphics without text, so that a crisp plate alone is not taken for a caption."""
        dice = self.dice
        side, count = dice.scale(10, 60), dice.choice([1, 1, 3, 6])
        x, y = dice.uniform(0, self.width - side), dice.uniform(0, self.height - side)
        pitch, bar = side * dice.uniform(1.05, 1.6), dice.chance(0.35)
        if not self._claim((x, y, pitch * count, side)):
            return
        if bar:
            plate(self.frame.pixels, dice, (x, y, pitch * count, side), dice.any_colour())
        for index in range(count):
            self._icon((x + index * pitch, y, side, side))
        if dice.chance(0.2):
            cv2.line(self.frame.pixels, (int(x), int(y)), (int(x + pitch * count), int(y)), dice.light(), 2)


_PROGRAMMES: dict[str, tuple[float, dict[str, list[float]]]] = {
    "none": (12, {}),
    "film": (27, {"subtitles": [1], "tag": [0.12], "columns": [0.06]}),
    "news": (
        23,
        {"strap": [1], "tag": [0.55, 0.25], "subtitles": [0.2], "label_row": [0.1], "columns": [0.15]},
    ),
    "variety": (21, {"telop": [1, 0.4, 0.15], "tag": [0.6, 0.3], "columns": [0.2], "label_row": [0.07]}),
    "social": (8, {"paragraph": [0.9], "tag": [0.3], "subtitles": [0.25]}),
    "documentary": (5, {"tag": [1, 0.3], "columns": [0.3], "label_row": [0.15]}),
    "opening": (4, {"title": [1], "tag": [0.3], "subtitles": [0.2]}),
}
"""Each kind of programme's share, and the chance of each try at each overlay."""


def add_overlays(frame: Frame, dice: Dice, materials: Materials) -> None:
    overlays = Overlays(frame, dice, materials)
    shares = {name: share for name, (share, _) in _PROGRAMMES.items()}
    shares["social"] *= 5 if overlays.height > overlays.width else 1
    recipe = {**_PROGRAMMES[dice.weighted(shares)][1], "corner_logo": [0.35, 0.1], "ornament": [0.2]}
    for name, chances in recipe.items():
        for chance in chances:
            if dice.chance(chance):
                getattr(overlays, name)()
