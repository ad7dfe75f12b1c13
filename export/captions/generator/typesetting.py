"""Random lines of real words, as coverage masks."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from fontTools.ttLib import TTFont, TTLibError
from PIL import Image, ImageDraw, ImageFont

from edgekit.errors import InputError
from edgekit_export.captions.generator.dice import Dice

EM_PX = 48
_ROW_PX, _BASELINE_PX = 120, 80  # tall enough for Nastaliq, whose words climb
LANGUAGES = {"ja": 22, "zh": 17, "ko": 11, "en": 25, "es": 3, "de": 2, "vi": 1, "ru": 6, "el": 1}
LANGUAGES |= {"ar": 4, "ur": 5, "hi": 2, "he": 1}
"""wordfreq's codes, and each one's share of the lines."""
SQUARE = ("ja", "zh", "ko")
_SHAPED = ("ar", "ur", "he", "hi")  # drawn by the word, since their letters change with their neighbours
_MARKS = {"ja": "、。！？…「」♪～・!?", "zh": "，。！？：“”《》、", "ko": "!?.,~'♥"}
_LEADS = {"ja": "一二「", "zh": "一二“《", "en": '"I('}


def common_words() -> dict[str, list[str]]:
    from wordfreq import top_n_list

    return {
        language: [word for word in top_n_list(language, 3000) if unicodedata.category(word[0])[0] == "L"]
        for language in LANGUAGES
    }


@dataclass(frozen=True, eq=False)
class Face:
    """A font, and what it can write in one language."""

    path: Path
    language: str
    words: Sequence[str]
    marks: str
    digits: str
    leads: str


@lru_cache(maxsize=512)
def _font(path: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, EM_PX)


@lru_cache(maxsize=60_000)
def _piece(path: Path, text: str) -> tuple[np.ndarray, int, int, float]:
    """A glyph or word: its mask, the mask's offset from the pen, and the pen's advance."""
    font = _font(path)
    left, top, right, bottom = map(int, font.getbbox(text, anchor="ls"))
    top, bottom = max(top, -_BASELINE_PX), min(bottom, _ROW_PX - _BASELINE_PX)
    image = Image.new("L", (max(1, right - left), max(1, bottom - top)))
    ImageDraw.Draw(image).text((-left, -top), text, 255, font, anchor="ls")
    return np.asarray(image), left, top, font.getlength(text)


class Typesetter:
    def __init__(self, fonts: Sequence[Path], words: Mapping[str, Sequence[str]]) -> None:
        self._faces: dict[str, dict[Face, float]] = {}
        for path in fonts:
            try:
                with TTFont(path, fontNumber=0, lazy=True) as font:
                    glyphs = set(map(chr, font.getBestCmap() or ()))
            except (OSError, TTLibError) as error:
                raise InputError(f"{path}: not a usable font ({error})") from error
            digits = "".join(sorted(glyphs & set("0123456789")))
            for language, vocabulary in words.items():
                # A missing glyph would be drawn as an empty box, and learnt as text.
                writable = [word for word in vocabulary if glyphs.issuperset(word + word.upper())]
                if len(writable) > 0.7 * len(vocabulary):
                    marks = "".join(sorted(glyphs & set(_MARKS.get(language, ".,,.!?:'-"))))
                    borrowed = language not in SQUARE and not glyphs.isdisjoint("の的이")
                    leads = "".join(sorted(glyphs & set(_LEADS.get(language, ""))))
                    face = Face(path, language, writable, marks, digits, leads)
                    self._faces.setdefault(language, {})[face] = 0.25 if borrowed else 1
        if not self._faces:
            raise InputError("none of the fonts can write any of the languages; give others with --fonts")

    def language(self, dice: Dice, among: Sequence[str] = tuple(LANGUAGES)) -> str:
        usable = [language for language in among if language in self._faces] or list(self._faces)
        return dice.weighted({language: LANGUAGES[language] for language in usable})

    def face(self, dice: Dice, language: str) -> Face:
        return dice.weighted(self._faces[self.language(dice, [language])])


def _pieces(dice: Dice, face: Face, case: str) -> list[str]:
    """One word, with what follows it."""
    word = face.words[int(len(face.words) * dice.random() ** 2)]
    word = word.upper() if case == "upper" else word.title() if case == "title" or dice.chance(0.12) else word
    pieces = [word] if face.language in _SHAPED else list(word)
    if face.digits and dice.chance(0.05):
        pieces = dice.choices(face.digits, k=dice.randint(1, 4))
    elif face.language in ("ja", "zh") and face.digits and dice.chance(0.02):
        pieces = dice.choices("ABCDEFGHIKLMNOPRSTUVX", k=dice.randint(2, 5))
    if face.marks and dice.chance(0.09):
        pieces.append(dice.choice(face.marks))
    if dice.chance({"ja": 0.05, "zh": 0.09, "ko": 0.6}.get(face.language, 1)):
        pieces.append(" ")
    return pieces


def set_line(
    dice: Dice,
    face: Face,
    length_em: float,
    *,
    case: str = "",
    spacing_em: float = 0,
    vertical: bool = False,
    uneven: bool = False,
) -> np.ndarray:
    """A line no longer than `length_em`, unless its first glyph is, cropped to its ink.

    In an `uneven` line some words are smaller, as particles are beside key words on Japanese television.
    """
    placed: list[tuple[np.ndarray, int, int]] = []
    pen_px, limit_px = 0.0, length_em * EM_PX
    space_px = EM_PX * dice.uniform(*((0.3, 0.9) if face.language in ("ja", "zh") else (0.2, 0.36)))
    full = False
    # A lone stroke or an opening bracket is easily left out of the box.
    lead = [dice.choice(face.leads)] if face.leads and dice.chance(0.08) else []
    while not full:
        size = dice.uniform(0.55, 0.85) if uneven and dice.chance(0.5) else 1
        pieces, lead = lead + _pieces(dice, face, case), []
        for text in pieces:
            if text == " ":
                pen_px += space_px + spacing_em * EM_PX
                continue
            mask, left, top, advance_px = _piece(face.path, text)
            if size < 1 and min(mask.shape) > 2:
                mask = cv2.resize(mask, None, fx=size, fy=size, interpolation=cv2.INTER_AREA)
                left, top, advance_px = round(left * size), round(top * size), advance_px * size
            advance_px = EM_PX if vertical else max(advance_px, 4)
            if full := bool(placed) and pen_px + advance_px > limit_px:
                break
            if vertical:
                placed.append((mask, -mask.shape[1] // 2, round(pen_px) + top))
            else:
                placed.append((mask, round(pen_px) + left, top))
            pen_px += advance_px + (0 if face.language in _SHAPED else spacing_em * EM_PX)
    x0, y0 = min(x for _, x, _ in placed), min(y for _, _, y in placed)
    width = max(x + mask.shape[1] for mask, x, _ in placed) - x0
    line = np.zeros((max(y + mask.shape[0] for mask, _, y in placed) - y0, width), np.uint8)
    for mask, x, y in placed:
        view = line[y - y0 : y - y0 + mask.shape[0], x - x0 : x - x0 + mask.shape[1]]
        np.maximum(view, mask, out=view)
    x, y, width, height = cv2.boundingRect(line)
    if min(width, height) < 0.4 * EM_PX:  # a lone dash, or a glyph that the font leaves blank
        return set_line(dice, face, length_em + 0.5, case=case, spacing_em=spacing_em, vertical=vertical)
    return line[y : y + height, x : x + width]
