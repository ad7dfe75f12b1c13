"""A store's records as a map of styles."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.errors import InputError
from edgekit.records import CODE_BYTES, Filter
from edgekit.store import Store
from edgekit.store.reader import EVERYTHING
from edgekit.style.colour import byte_weights
from edgekit.style.encoder import Preparation
from edgekit.style.layout import lay_out, require_few
from edgekit.style.search import model_of
from edgekit.style.sheets import Tile, require_sheet_ending, write_sheet


class Map(NamedTuple):
    tiles: list[Tile]
    matching: int
    """How many records the tiles were chosen from."""
    other_models: int
    """How many more were left out, because another model made their codes."""


def write_map(
    path: Path, store: Store, wanted: Filter = EVERYTHING, *, limit: int = 1000, colour_weight: float = 1.0
) -> Map:
    """Maps the wanted records, or `limit` of them at even steps through the store."""
    require_sheet_ending(path)
    weights = byte_weights(Preparation.of(model_of(store)).colour_bytes, colour_weight)
    with store.snapshot():
        numbers, _, other_models = store.codes(wanted)
        if not len(numbers):
            remedy = "; run `edgekit reencode`" if other_models else ""
            raise InputError(f"no records to map: none that match has a code from the store's model{remedy}")
        require_few(count := min(limit, len(numbers)))
        records = store.by_numbers(numbers[np.arange(count) * len(numbers) // count])
    codes = np.frombuffer(b"".join(record.code or b"" for record in records), np.uint8)
    cells = lay_out(codes.reshape(-1, CODE_BYTES), weights).tolist()
    tiles = [Tile(record, *cell) for record, cell in zip(records, cells, strict=True)]
    write_sheet(path, store, tiles, side_px=128 if count <= 200 else 80)
    return Map(tiles, len(numbers), other_models)
