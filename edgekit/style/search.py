"""Finds the records of a store whose style is nearest to a picture's, or to another record's."""

from pathlib import Path
from typing import NamedTuple

from edgekit.boxes import Box
from edgekit.cards import Model
from edgekit.errors import InputError
from edgekit.records import Filter, Record, number_of, split_id
from edgekit.store import Store
from edgekit.store.reader import EVERYTHING, where_of
from edgekit.style.encoder import Preparation, StyleEncoder
from edgekit.style.index import CodeIndex

_MAX_CHANGES = 10_000
"""Beyond this many, loading every code again is the quicker way to catch up."""


class Hit(NamedTuple):
    record: Record
    distance: float | None = None


def model_of(store: Store) -> Model:
    if (model := store.style_model()) is None:
        raise InputError(f"{store.folder}: the store has no style codes yet; `edgekit run` adds them")
    return model


def query_code(
    store: Store,
    like: str | Path,
    box: Box | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> bytes:
    """The code, by the store's model, of a picture file or of the record with this id; or of a box in it."""
    source = like
    if split_id(str(like)):
        record = store.get(str(like))
        if box is None:
            if record.code is None:
                raise InputError(f"{like}: this {record.kind} record has no style code")
            if record.model != store.style_identity():
                raise InputError(f"{like}: its code comes from another style model; run `edgekit reencode`")
            return record.code
        if record.kind != "picture":
            raise InputError(
                f"{like}: a box needs a picture, and this is a {record.kind}; give a picture file"
            )
        if not (original := store.original(record.id)):
            raise InputError(f"{like}: a box needs its file, {record.source}, which is gone or has changed")
        source = original
    return StyleEncoder(model_of(store), backend=backend, threads=threads).encode_file(source, box)


class StyleSearch:
    """Holds the codes of the wanted records, and keeps up with the store's writer.

    >>> with Store() as store:
    ...     hits = StyleSearch(store).nearest(query_code(store, "drawing.png"))
    """

    def __init__(self, store: Store, wanted: Filter = EVERYTHING) -> None:
        self._store, self._wanted = store, wanted
        self._load()

    def _load(self) -> None:
        with self._store.snapshot():
            self._identity, self._change = self._store.style_identity(), self._store.head()[1]
            numbers, codes, others = self._store.codes(self._wanted)
            self._last_number = self._store.value("SELECT coalesce(max(number), 0) FROM records")
        self.other_models = others
        """How many wanted records are left out, because another model made their codes."""
        self._index = CodeIndex(Preparation.of(model_of(self._store)).colour_bytes)
        self._index.add(numbers, codes)

    def _catch_up(self) -> None:
        head, same_model = self._store.head()[1], self._store.style_identity() == self._identity
        if head == self._change and same_model:
            return
        if not (same_model and 0 < head - self._change <= _MAX_CHANGES):
            self._load()
            return
        where, values = where_of(self._wanted)
        rows = self._store.query(
            f"SELECT number, CASE WHEN {where} THEN code END,"
            " model != (SELECT id FROM models WHERE identity = ?) FROM records WHERE change > ?",
            [*values, self._identity, self._change],
        )
        self._index.remove([number for number, code, _ in rows if not code])
        codes = {number: code for number, code, _ in rows if code}
        expected = len(self._index) + sum(number > self._last_number for number in codes)
        self._index.add(list(codes), b"".join(codes.values()))
        self._change, self._last_number = head, max([self._last_number, *codes])
        # An older record that joins the index may have been re-encoded, and so counted in `other_models`.
        if any(foreign != 0 for _, code, foreign in rows if code) or (
            self.other_models and len(self._index) > expected
        ):
            self._load()

    def nearest(self, code: bytes, count: int = 10, *, colour_weight: float = 1.0) -> list[Hit]:
        """Exactly the nearest records, best first. A `colour_weight` of 0 ignores colour."""
        with self._store.snapshot():
            self._catch_up()
            for _ in range(2):
                distances = dict(self._index.nearest(code, count, colour_weight=colour_weight))
                records = self._store.by_numbers(distances)
                if len(records) == len(distances):
                    break
                self._load()  # the cap has pruned some since they were loaded
        return [Hit(record, distances[number_of(record.id)]) for record in records]
