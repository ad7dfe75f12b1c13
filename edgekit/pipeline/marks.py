"""The marked pictures that `--draw` writes."""

import re
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edgekit.boxes import Box, draw_boxes
from edgekit.pictures import claim_jpeg_path, write_picture
from edgekit.sources.frames import Frame

KEPT_LIVE_PICTURES = 500
"""A live run removes its oldest beyond this, so that it cannot fill the card."""


class Marks:
    def __init__(self, folder: str | Path, *, live: bool = False) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._written: deque[Path] | None = deque() if live else None

    def save_frame(self, source: str, frame: Frame, boxes: list[Box]) -> None:
        name = re.sub(r"[^\w.-]", "_", Path(source).stem)
        self.save(f"{name}-{frame.time_s:09.2f}s", frame.bgr(), boxes)

    def save(self, name: str, image: np.ndarray, boxes: list[Box]) -> None:
        path = claim_jpeg_path(self._folder, name[-60:])
        write_picture(path, draw_boxes(image, [(box, "") for box in boxes]))
        if self._written is not None:
            self._written.append(path)
            if len(self._written) > KEPT_LIVE_PICTURES:
                self._written.popleft().unlink(missing_ok=True)


class ContactSheet:
    """Gathers marked frames into one picture, and passes them on to `also`."""

    def __init__(self, also: Callable[[Frame, list[Box]], None] | None = None) -> None:
        self._also = also
        self._tiles: list[np.ndarray] = []

    def add(self, frame: Frame, boxes: list[Box]) -> None:
        self._tiles.append(draw_boxes(frame.bgr(), [(box, "") for box in boxes]))
        if self._also:
            self._also(frame, boxes)

    def save(self, path: Path) -> bool:
        """Returns whether there was anything to save."""
        if self._tiles:
            tiles = self._tiles + [np.zeros_like(self._tiles[0])] * (len(self._tiles) % 2)
            write_picture(path, np.vstack([np.hstack(tiles[at : at + 2]) for at in range(0, len(tiles), 2)]))
        return bool(self._tiles)
