"""HBOP: for each cell of a grid, the share of its thin lines that runs in each of eight directions.

Lines cover a few pixels in a hundred, so the extractor's graphs take only the 3×3 neighbourhoods of those.
"""

from pathlib import Path

import cv2
import numpy as np

from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import EdgekitError, InputError
from edgekit.lines.ink import INK_LEVEL, as_grey, darkness
from edgekit.lines.thinning import thin
from edgekit.pictures import read_picture

DIRECTIONS = 8
"""0°, 22.5° and so on to 157.5°, anticlockwise."""
CELLS, SIZE_PX = 5, 150
MAX_CELLS, MAX_SIZE_PX = 32, 1024
ENOUGH_PX = 1280
"""A JPEG may be decoded at reduced size down to this."""

# Both runtimes plan afresh for each new shape, so pixels go in whole blocks.
_BLOCK, _PAGE_BLOCK = 1024, 8192
_PAGE_ROUNDS = 5
_FINEST = 4


def _neighbourhoods(lines: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The line pixels' rows and columns, and nine values for each, filled up with zeros to whole blocks."""
    height, width = lines.shape
    padded = np.zeros((height + 2, width + 2), bool)
    padded[1:-1, 1:-1] = lines
    corners = np.flatnonzero(padded) - (width + 3)
    pixels = padded.view(np.uint8).ravel()
    around = np.zeros(((len(corners) // block + 1) * block, 9), np.uint8)
    for index in range(9):
        around[: len(corners), index] = pixels[index // 3 * (width + 2) + index % 3 :].take(corners)
    rows = corners // (width + 2)
    return rows, corners - rows * (width + 2), around


def thin_lines(grey: np.ndarray, size_px: int) -> np.ndarray:
    """The picture's lines, at `size_px` square. Ink is found at a finer size, where hairlines still show."""
    # Both axes shrink alike, or the lines of one direction would fade beside those of the other.
    scale = min(1 / size_px, _FINEST / grey.size**0.5)
    down, across = (max(1, min(16, round(side * scale))) for side in grey.shape)
    dark = darkness(grey, (size_px * across, size_px * down))
    dark = cv2.dilate(dark, np.ones((down, across), np.uint8), anchor=(0, 0))
    return thin(dark[::down, ::across] > INK_LEVEL)


def cell_edges(size_px: int | np.ndarray, cells: int) -> np.ndarray:
    """Where cells begin and end. They differ by a pixel if the size is no multiple of their number."""
    return np.arange(cells + 1) * size_px // cells


class HbopExtractor:
    """Describes a picture, scaled to `size_px` square, by `cells` × `cells` × 8 values.

    Use one extractor per thread.

    >>> HbopExtractor().describe(cv2.imread("drawing.png")).shape
    (200,)
    """

    def __init__(
        self,
        model: str | Path = "default",
        *,
        cells: int = CELLS,
        size_px: int = SIZE_PX,
        backend: str = "auto",
    ) -> None:
        if not 1 <= cells <= MAX_CELLS:
            raise EdgekitError(f"the grid may have 1 to {MAX_CELLS} cells each way, not {cells}")
        if not 3 * cells <= size_px <= MAX_SIZE_PX:
            raise EdgekitError(
                f"the size must be {3 * cells} to {MAX_SIZE_PX} px for this grid, not {size_px}"
            )
        self.cells, self.size_px = cells, size_px
        self._cell_of = np.arange(cells, dtype=np.int32).repeat(np.diff(cell_edges(size_px, cells)))
        self._engine = Engine(
            find_model("hbop", model), "descriptor", backend=backend, precision="int8", threads=1
        )

    def describe(self, image: np.ndarray) -> np.ndarray:
        """Takes BGR or grey. Cells come row by row; each sums to 1, or to 0 if it has no line."""
        return self.describe_lines(thin_lines(as_grey(image), self.size_px))

    def describe_lines(self, lines: np.ndarray) -> np.ndarray:
        """Takes a bool picture of `size_px` square whose lines are thin already."""
        if lines.shape != (self.size_px, self.size_px):
            raise InputError(f"expected lines of {self.size_px}×{self.size_px} px, not {lines.shape}")
        rows, columns, around = _neighbourhoods(lines, _BLOCK)
        cell_numbers = np.zeros((len(around), 1), np.int32)
        cell_numbers[: len(rows), 0] = self._cell_of[rows] * self.cells + self._cell_of[columns]
        return self._engine.run(around, cell_numbers)[0][: self.cells**2].ravel()

    def describe_file(self, path: str | Path) -> np.ndarray:
        return self.describe(read_picture(path, enough_px=ENOUGH_PX, grey=True).pixels)

    def encode(self, image: np.ndarray) -> bytes:
        """The form that records keep: each value in 255ths."""
        return np.rint(self.describe(image) * 255).astype(np.uint8).tobytes()


class Voter:
    """Finds the directions of a whole page's lines, for the detectors."""

    def __init__(self, backend: str = "auto") -> None:
        self._engine = Engine(
            find_model("hbop", "default"), "votes", backend=backend, precision="int8", threads=1
        )

    def count(self, dark: np.ndarray, cell_px: int, channels: int = DIRECTIONS) -> np.ndarray:
        """Votes by cell and direction, as uint8, for a `darkness` picture. Further channels are left at 0."""
        rows, columns, around = _neighbourhoods(thin(dark > INK_LEVEL, _PAGE_ROUNDS), _PAGE_BLOCK)
        counts = np.zeros((-(-dark.shape[0] // cell_px), -(-dark.shape[1] // cell_px), channels), np.uint8)
        starts = (rows // cell_px * counts.shape[1] + columns // cell_px) * channels
        for first in range(0, len(rows), _PAGE_BLOCK):
            votes = self._engine.run(around[first : first + _PAGE_BLOCK])[0].ravel()
            cast = np.flatnonzero(votes > 0.5)
            slots = starts[first + cast // DIRECTIONS] + cast % DIRECTIONS
            np.add.at(counts.ravel(), slots, np.rint(votes[cast]).astype(np.uint8))
        return counts
