"""Records' thumbnails on a grid, as a picture or a web page: contact sheets and style maps."""

import base64
import html
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.errors import InputError
from edgekit.pictures import read_picture, write_picture
from edgekit.records import Record
from edgekit.store import Store
from edgekit.style.preparation import resize

PAGE_ENDINGS = (".html", ".htm")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp")
MAX_SHEET_RECORDS = 1000
_GAP_PX, _LABEL_PX = 6, 16
_WIDE = 3
"""Tiles are this many times as wide as high where most records are captions."""

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>edgekit</title>
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body {{ display: grid; grid-auto-columns: {width}px; gap: {gap}px; background: white; font: 11px sans-serif }}
figure {{ margin: 0; min-height: {height}px; background: #f4f4f4; overflow-wrap: anywhere }}
img {{ display: block; width: {width}px; height: {height}px; object-fit: contain; background: white }}
</style>
{figures}
</html>
"""


class Tile(NamedTuple):
    record: Record
    column: int
    row: int
    label: str = ""
    """ASCII, shown under the thumbnail."""


def require_sheet_ending(path: Path) -> None:
    if path.suffix.lower() not in (endings := PICTURE_ENDINGS + PAGE_ENDINGS):
        raise InputError(f"{path}: the name must end in one of {', '.join(endings)}")


def write_contact_sheet(path: Path, store: Store, labelled: Sequence[tuple[Record, str]]) -> None:
    """Records in reading order."""
    if len(labelled) > MAX_SHEET_RECORDS:
        raise InputError(f"a contact sheet can show at most {MAX_SHEET_RECORDS:,} records; lower --limit")
    columns = max(5, math.isqrt(len(labelled)))
    columns = math.ceil(columns / _WIDE) if _mostly_captions(record for record, _ in labelled) else columns
    tiles = [Tile(record, n % columns, n // columns, label) for n, (record, label) in enumerate(labelled)]
    write_sheet(path, store, tiles, side_px=160)


def write_sheet(path: Path, store: Store, tiles: Sequence[Tile], side_px: int) -> None:
    """Writes a picture or a page that needs no other file, as the ending says. Tiles have side_px² pixels."""
    require_sheet_ending(path)
    stretch = math.sqrt(_WIDE) if _mostly_captions(tile.record for tile in tiles) else 1
    width, height = round(side_px * stretch), round(side_px / stretch)
    if path.suffix.lower() in PICTURE_ENDINGS:
        write_picture(path, _draw(store, tiles, width, height))
        return
    figures = "\n".join(_figure(tile, store.picture(tile.record.id)) for tile in tiles)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_PAGE.format(width=width, height=height, gap=_GAP_PX, figures=figures), "utf-8")


def _mostly_captions(records: Iterable[Record]) -> bool:
    return sum(1 if record.kind == "caption" else -1 for record in records) > 0


def _figure(tile: Tile, jpeg: bytes | None) -> str:
    about = html.escape(tile.record.to_line())
    content = (
        f'<img alt="{about}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        if jpeg
        else about
    )
    place = f"grid-area: {tile.row + 1} / {tile.column + 1}"
    return f'<figure style="{place}" title="{about}">{content}{html.escape(tile.label)}</figure>'


def _draw(store: Store, tiles: Sequence[Tile], width: int, height: int) -> np.ndarray:
    step_x = width + _GAP_PX
    step_y = height + _GAP_PX + _LABEL_PX * any(tile.label for tile in tiles)
    columns = max((tile.column for tile in tiles), default=0) + 1
    rows = max((tile.row for tile in tiles), default=0) + 1
    sheet = np.full((rows * step_y + _GAP_PX, columns * step_x + _GAP_PX, 3), 255, np.uint8)
    for tile in tiles:
        top, left = tile.row * step_y + _GAP_PX, tile.column * step_x + _GAP_PX
        cell = sheet[top : top + step_y - _GAP_PX, left : left + width]
        if jpeg := store.picture(tile.record.id):
            pixels = read_picture(jpeg, enough_px=width, name=tile.record.id).pixels
            scale = min(width / pixels.shape[1], height / pixels.shape[0])
            wide, tall = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
            y, x = (height - tall) // 2, (width - wide) // 2
            cell[y : y + tall, x : x + wide] = resize(pixels, wide, tall)
        else:  # the cap takes thumbnails before it takes records
            cell[:height] = 235
        text = cell[height:].copy()
        if tile.label:
            cv2.putText(text, tile.label, (0, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (60,) * 3, 1, cv2.LINE_AA)
        cell[height:] = text
    return sheet
