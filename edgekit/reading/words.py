"""From a recogniser's characters to a line's text, and whether to believe it.

Shown a script that it lacks, a recogniser passes over most letters, and takes the rest for the nearest that
it knows, often with confidence. So besides confidence, this looks for ink that gave no character.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

MIN_CONFIDENCE = 0.82
SURE = 0.8
HOLE_STEPS = 9
"""A full-width character takes about five steps."""
WIDE_GAP = 1.38
"""Times the usual pitch of a line's full-width characters."""

# What Cyrillic comes out as.
_LOOKALIKES = re.compile(r"[ABCEHKMNOPTUWXYabcekmnopruxyèκ0346\W]*")
_DIGIT_IN_WORD = re.compile(r"[^\W\d][0346]+[^\W\d]|[a-z][A-Z]")


class Glyph(NamedTuple):
    character: str
    step: float
    """Where it is along the line."""
    confidence: float


def _is_wide(glyph: Glyph) -> bool:
    return glyph.character.isalpha() and unicodedata.east_asian_width(glyph.character[0]) == "W"


def spell(glyphs: Sequence[Glyph]) -> str:
    """The text, with the spaces that recognisers leave out between Chinese or Japanese phrases."""
    pitches = [b.step - a.step if _is_wide(a) and _is_wide(b) else 0 for a, b in pairwise(glyphs)]
    usual = median([pitch for pitch in pitches if pitch] or [0])
    limit = max(WIDE_GAP * usual, usual + 1.75)  # positions are only good to a step
    spaced = (
        " " * int(pitch > limit) + glyph.character
        for pitch, glyph in zip([0, *pitches], glyphs, strict=False)
    )
    # Full-width punctuation carries its own space.
    return re.sub("(?<=[，。！？、；：]) ", "", " ".join("".join(spaced).split()))


def is_credible(glyphs: Sequence[Glyph], ink: np.ndarray, *, wary: bool) -> bool:
    """`ink` is how much detail each step has. `wary` says that the lines before were in an unknown script."""
    marks = [glyph for glyph in glyphs if not glyph.character.isspace()]
    text = "".join(glyph.character for glyph in glyphs)
    if not any(character.isalnum() for character in text):
        return False
    confidences = np.array([glyph.confidence for glyph in marks])
    if confidences.mean() < MIN_CONFIDENCE or (confidences < SURE).mean() > 0.34:
        return False
    steps = [int(glyph.step) for glyph in marks]
    usual_ink = median(ink[min(step, len(ink) - 1)] for step in steps)
    holes = sum(
        int((ink[start + 3 : end - 2] > 0.6 * usual_ink).sum())
        for start, end in pairwise([0, *steps, len(ink)])
        if end - start >= HOLE_STEPS
    )
    if holes > 0.12 * len(ink):
        return False
    if _LOOKALIKES.fullmatch(text) and not text.isdigit():
        return not (wary or confidences.min() < 0.6 or _DIGIT_IN_WORD.search(text))
    return not wary or bool(confidences.min() >= SURE and len(marks) > 2)
