"""Which parts of the frame captions are taken from, and tidying of what the detector finds there."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.boxes import Box, union
from edgekit.sources.frames import Size

Region = tuple[float, float, float, float]
"""x, y, width and height, as fractions of the frame."""


@dataclass(frozen=True)
class Regions:
    watch: Sequence[Region] = ()
    """The whole frame, if there are none."""
    ignore: Sequence[Region] = ()

    def admit(self, box: Box, size: Size) -> bool:
        """A line belongs where its centre is."""
        x, y = (box[0] + box[2] / 2) / size[0], (box[1] + box[3] / 2) / size[1]

        def inside(regions: Sequence[Region]) -> bool:
            return any(
                0 <= x - left <= width and 0 <= y - top <= height for left, top, width, height in regions
            )

        return (not self.watch or inside(self.watch)) and not inside(self.ignore)


def share_a_row(first: Box, second: Box) -> bool:
    shared = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    return shared > 0.65 * max(first[3], second[3])


def continues(first: Box, second: Box, gap: float) -> bool:
    """Whether two boxes are pieces of one horizontal line, at most `gap` times its height apart."""
    between = max(first[0], second[0]) - min(first[0] + first[2], second[0] + second[2])
    # Two columns of vertical text also stand side by side.
    horizontal = second[3] < 2 * max(first[2], second[2])
    return horizontal and share_a_row(first, second) and between <= gap * max(first[3], second[3])


def join_pieces(found: list[tuple[Box, float]]) -> list[tuple[Box, float]]:
    """Joins the scored boxes that a detector split at a wide space."""
    lines: list[tuple[Box, float]] = []
    for box, score in sorted(found):
        for index, (line, line_score) in enumerate(lines):
            if continues(line, box, 1.0):
                lines[index] = union(line, box), max(score, line_score)
                break
        else:
            lines.append((box, score))
    return lines
