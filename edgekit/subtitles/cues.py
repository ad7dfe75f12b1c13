"""Puts lines that show together, one above the other, into cues."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from edgekit.boxes import Box, ious, is_vertical, overlap_areas, thickness, union
from edgekit.subtitles.lines import Line

REJOIN_S = 0.03
"""A line that is followed this soon by the same words, in the same place, never went."""
SLIVER_S = 0.15
RAGGED_S = 0.4
"""The lines of one cue may begin or end this far apart, as they do in a fade."""


@dataclass
class Cue:
    start_s: float
    end_s: float
    lines: list[Line]

    @property
    def box(self) -> Box:
        box = self.lines[0].box
        for line in self.lines[1:]:
            box = union(box, line.box)
        return box

    @property
    def rows(self) -> list[str]:
        """The text in reading order: top to bottom, or right to left for vertical lines."""
        if all(is_vertical(line.box) for line in self.lines):
            return [line.text or "" for line in sorted(self.lines, key=lambda line: -line.box[0])]
        rows: list[list[Line]] = []
        for line in sorted(self.lines, key=lambda line: 2 * line.box[1] + line.box[3]):
            above = rows[-1][0].box if rows else (0, 0, 0, 0)
            if line.box[1] + line.box[3] / 2 < above[1] + above[3]:
                rows[-1].append(line)
            else:
                rows.append([line])
        return [" ".join(line.text or "" for line in sorted(row, key=lambda line: line.box)) for row in rows]


def make_cues(lines: Sequence[Line]) -> list[Cue]:
    """Lines that were not read are left out."""
    read = sorted((line for line in lines if line.text), key=lambda line: line.start_s)
    cues = [cue for block in _blocks(_rejoined(read)) for cue in _tidied(_cut(block))]
    return sorted(cues, key=lambda cue: (cue.start_s, cue.box[1]))


def _rejoined(lines: Sequence[Line]) -> list[Line]:
    joined: list[Line] = []
    latest: dict[str, Line] = {}
    for line in lines:
        words = "".join((line.text or "").split())
        last = latest.get(words)
        if last and line.start_s - last.end_s < REJOIN_S and ious([last.box], [line.box])[0, 0] > 0.5:
            last.end_s = max(last.end_s, line.end_s)
        else:
            latest[words] = Line(line.start_s, line.end_s, line.box, line.text)
            joined.append(latest[words])
    return joined


def _are_neighbours(first: Line, second: Line) -> bool:
    x, y, width, height = first.box
    reach = 1.3 * max(thickness(first.box), thickness(second.box))
    along = reach if is_vertical(first.box) else 4 * reach
    return bool(overlap_areas([(x - along, y - reach, width + 2 * along, height + 2 * reach)], [second.box]))


def _blocks(lines: Sequence[Line]) -> list[list[Line]]:
    """Groups the lines that touch one another in both time and place."""
    block_of: dict[Line, list[Line]] = {}
    showing: list[Line] = []
    for line in lines:
        showing = [other for other in showing if other.end_s > line.start_s]
        block_of[line] = [line]
        for other in showing:
            if block_of[other] is not block_of[line] and _are_neighbours(line, other):
                smaller, larger = sorted((block_of[other], block_of[line]), key=len)
                larger += smaller
                block_of.update(dict.fromkeys(smaller, larger))
        showing.append(line)
    return list({id(block): block for block in block_of.values()}.values())


def _cut(block: list[Line]) -> list[Cue]:
    """One cue for each stretch in which the same lines show."""
    waiting = sorted(block, key=lambda line: -line.start_s)
    cues: list[Cue] = []
    showing: list[Line] = []
    for start_s, end_s in pairwise(sorted({s for line in block for s in (line.start_s, line.end_s)})):
        showing = [line for line in showing if line.end_s > start_s]
        while waiting and waiting[-1].start_s <= start_s:
            showing.append(waiting.pop())
        cues.append(Cue(start_s, end_s, showing))
    return cues


def _tidied(cues: list[Cue]) -> list[Cue]:
    """Gives the slivers that ragged edges leave to the cue that they belong to."""
    kept = []
    for index, cue in enumerate(cues):
        length_s = cue.end_s - cue.start_s
        beside = [cues[at] for at in (index - 1, index + 1) if 0 <= at < len(cues)]
        owners = [
            other
            for other in beside
            if set(cue.lines) < set(other.lines) and other.end_s - other.start_s > length_s
        ]
        if length_s < RAGGED_S and len(owners) == 1:
            owners[0].start_s, owners[0].end_s = (
                min(cue.start_s, owners[0].start_s),
                max(cue.end_s, owners[0].end_s),
            )
        elif length_s >= (RAGGED_S if owners else SLIVER_S) or not beside:
            kept.append(cue)
    return kept
