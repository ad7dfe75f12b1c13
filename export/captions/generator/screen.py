"""A frame that is getting its overlays: the room that is left on it, and lines of type to put there."""

from dataclasses import dataclass

import numpy as np

from edgekit.boxes import overlap_areas
from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.lettering import Look, write
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.painting import Rect
from edgekit_export.captions.generator.typesetting import EM_PX, SQUARE, Face, set_line


@dataclass(frozen=True)
class Type:
    """How the lines of one overlay are set."""

    face: Face
    em_px: float
    case: str
    spacing_em: float
    stretch: float


@dataclass(frozen=True)
class Line:
    """A line that is set, and the size at which it will be painted."""

    mask: np.ndarray
    em_px: float
    width: float
    height: float


class Screen:
    """No overlay is placed over another: each must `claim` its room first."""

    def __init__(self, frame: Frame, dice: Dice, materials: Materials) -> None:
        self.frame, self.dice, self.materials = frame, dice, materials
        self.pixels = frame.pixels
        self.height, self.width = frame.pixels.shape[:2]
        self.language = materials.typesetter.language(dice)
        self._taken: list[Rect] = []

    def choose_type(self, em_px: float, language: str = "") -> Type:
        dice = self.dice
        language = language or (self.language if dice.chance(0.9) else "en")
        face = self.materials.typesetter.face(dice, language)
        case = dice.weighted({"": 5, "upper": 3.5, "title": 1.5})
        spacing_em = dice.uniform(0.1, 0.55) if dice.chance(0.08) else dice.uniform(-0.04, 0.06)
        # Alphabets fill less of their em than Han and Hangul do, and Nastaliq more.
        em_px *= 1 if face.language in SQUARE else 0.85 if face.language == "ur" else 1.15
        return Type(face, em_px, case, spacing_em, dice.uniform(0.65, 1.2) if dice.chance(0.4) else 1)

    def set_line(self, kind: Type, length_px: float, vertical: bool = False, uneven: bool = False) -> Line:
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
        return Line(mask, kind.em_px, mask.shape[1] * scale * stretch, mask.shape[0] * scale)

    def claim(self, rect: Rect) -> bool:
        if overlap_areas([rect], self._taken).any():
            return False
        self._taken.append(rect)
        return True

    def write(self, line: Line, x: float, y: float, look: Look) -> Rect:
        return write(self.pixels, self.dice, line.mask, (x, y, line.width, line.height), line.em_px, look)
