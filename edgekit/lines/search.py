"""Finds the shots and pictures of a store whose lines run most like a picture's, or another record's."""

from pathlib import Path

import numpy as np

from edgekit.boxes import Box, cut, require_inside
from edgekit.errors import InputError
from edgekit.lines.hbop import ENOUGH_PX, HbopExtractor
from edgekit.pictures import read_picture
from edgekit.records import Filter, Record, split_id
from edgekit.store import Store
from edgekit.store.reader import EVERYTHING


def _query(store: Store, like: str, box: Box | None, backend: str) -> bytes:
    source: str | Path = like
    if split_id(like):
        record = store.get(like)
        if box is None:
            if record.hbop is None:
                raise InputError(f"{like}: only shots and pictures have a shape, and this is a {record.kind}")
            return record.hbop
        if record.kind != "picture" or not (original := store.original(record.id)):
            raise InputError(f"{like}: this {record.kind} has no picture file to take a box from")
        source = original
    grey = read_picture(source, enough_px=None if box else ENOUGH_PX, grey=True).pixels
    if box:
        require_inside(box, grey.shape[1], grey.shape[0])
        grey = cut(grey, box)
    return HbopExtractor(backend=backend).encode(grey)


def nearest_shapes(
    store: Store,
    like: str | Path,
    wanted: Filter = EVERYTHING,
    count: int = 10,
    *,
    box: Box | None = None,
    backend: str = "auto",
) -> list[tuple[Record, float]]:
    """Ranks by Euclidean distance over the stored bytes. `like` is a picture file or a record's id."""
    query = np.frombuffer(_query(store, str(like), box, backend), np.uint8).astype(np.float32)
    numbers, squares = np.empty(0, np.int64), np.empty(0, np.float32)
    with store.snapshot():
        for batch, rows in store.hbops(len(query), wanted):
            gaps = rows - query
            numbers, squares = np.r_[numbers, batch], np.r_[squares, np.einsum("ij,ij->i", gaps, gaps)]
            if len(numbers) > 2 * count:  # only the best so far are held
                near = squares <= np.partition(squares, count)[count]
                best = np.lexsort((numbers[near], squares[near]))[:count]
                numbers, squares = numbers[near][best], squares[near][best]
        best = np.lexsort((numbers, squares))[:count]
        records = store.by_numbers(numbers[best].tolist())
    return [(record, round(float(squares[at]) ** 0.5, 3)) for record, at in zip(records, best, strict=True)]
