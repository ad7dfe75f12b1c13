"""Tells a video's subtitles from its other overlays: logos, watermarks, clocks and straps.

The row in which wordy lines keep replacing one another is the subtitles' own. Lines in or next to it are
subtitles unless they outstay its cues. A line elsewhere must also look like them, and not keep coming back.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from edgekit.boxes import is_vertical, thickness
from edgekit.sources.frames import Size
from edgekit.subtitles.lines import Line

LONGEST_S = 30.0
OUTSTAYED_CUES = 3
BAND_ROWS = 3.2
"""How far from their usual row subtitles reach, in character heights."""
MAX_REPEATS = 2


def choose_subtitles(lines: Sequence[Line], size: Size) -> list[Line]:
    brief = [line for line in lines if line.end_s - line.start_s <= LONGEST_S]
    rows: dict[tuple[bool, int], list[Line]] = defaultdict(list)
    for line in brief:
        for shift in (0, 1):  # each line is in two overlapping rows, so that no row's edge splits a run
            rows[is_vertical(line.box), int(_across(line) / size[1] * 40) + shift].append(line)
    usual = max(rows.values(), key=lambda row: _worth(row, size), default=[])
    if not _worth(usual, size):
        return []
    wordy = [line for line in usual if _letters(line) and not _is_in_corner(line, size)] or usual
    height, row = median(thickness(line.box) for line in wordy), median(map(_across, wordy))
    middle, left = median(map(_middle, wordy)), median(line.box[0] for line in wordy)
    starts_s = sorted({round(line.start_s, 1) for line in wordy})
    repeats = Counter(_gist(line) for line in lines)

    def is_subtitle(line: Line) -> bool:
        # Counted from a little way in, since the lines of one cue may begin a frame apart.
        passed = bisect_left(starts_s, line.end_s - 0.3) - bisect_right(starts_s, line.start_s + 0.3)
        if passed >= OUTSTAYED_CUES or _is_wallpaper(line, wordy):
            return False
        scale = thickness(line.box) / height
        aligned = abs(_middle(line) - middle) < 2 * height or abs(line.box[0] - left) < height
        near = (
            is_vertical(line.box) == is_vertical(wordy[0].box)
            and abs(_across(line) - row) < BAND_ROWS * height
        )
        if near and (aligned or _is_centred(line, size)):
            return 0.4 < scale < 2.5
        # Subtitles for the deaf may stand under whoever speaks, at one end of their row.
        cornered = _is_in_corner(line, size) and not (near and passed <= 0)
        if cornered or not _letters(line) or repeats[_gist(line)] > MAX_REPEATS:
            return False
        if _is_centred(line, size):
            return 0.6 < scale < 1.6
        # Off centre, it must be closer to the subtitles in size, and outstay at most one of them.
        same_size = 0.8 < scale < 1.25
        return same_size and passed <= 1

    return [line for line in brief if is_subtitle(line)]


def _worth(row: Sequence[Line], size: Size) -> float:
    """How much the row is like a run of subtitles. Words that come again count once."""
    worth = {}
    for line in row:
        weight = min(line.end_s - line.start_s, 3) * (min(_letters(line), 10) + 0.1)
        weight *= 1 if _is_centred(line, size) else 0.3
        worth[_gist(line)] = weight * (1 if line.box[1] > 0.6 * size[1] else 0.5)
    if all(_is_in_corner(line, size) for line in row):
        # A logo, unless it says really different things.
        lines_with_words = sum(bool(line.text and _letters(line)) for line in row)
        keeps_changing = lines_with_words > 2 and len(worth) > 2
        return 0.1 * sum(worth.values()) if keeps_changing else 0
    return sum(worth.values())


def _is_wallpaper(line: Line, cues: Sequence[Line]) -> bool:
    """Whether a line was there before several cues and is still there after them all."""
    first, last = cues[0], cues[-1]
    spans_all = line.start_s <= first.start_s and line.end_s >= last.end_s
    return (
        spans_all
        and line not in (first, last)
        and line.end_s - line.start_s > 1 + max(cue.end_s - cue.start_s for cue in (first, last))
    )


def _gist(line: Line) -> object:
    return "".join(filter(str.isalpha, line.text.lower())) if line.text else line


def _letters(line: Line) -> int:
    if line.text is None:
        return min(5, max(line.box[2:]) // thickness(line.box))
    return sum(map(str.isalpha, line.text))


def _across(line: Line) -> float:
    return _middle(line) if is_vertical(line.box) else line.box[1] + line.box[3] / 2


def _middle(line: Line) -> float:
    return line.box[0] + line.box[2] / 2


def _is_centred(line: Line, size: Size) -> bool:
    return abs(_middle(line) / size[0] - 0.5) < 0.07


def _is_in_corner(line: Line, size: Size) -> bool:
    x, y, width, height = line.box
    at_side = x + width < 0.33 * size[0] or x > 0.67 * size[0]
    return at_side and (y + height < 0.22 * size[1] or y > 0.78 * size[1])
