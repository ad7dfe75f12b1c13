"""Reads a store, also while another process writes to it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from edgekit.cards import Model, find_model
from edgekit.errors import InputError
from edgekit.records import CODE_BYTES, KIND_NUMBERS, KINDS, Filter, Record, split_id
from edgekit.store import blocks
from edgekit.store.config import MODELS_FOLDER, data_folder
from edgekit.store.database import FILE_NAME, StoreDamagedError, StoreError, explained, open_for_reading
from edgekit.store.keys import file_key
from edgekit.store.notes import CHECK_NAME, Checkpoint
from edgekit.store.rows import SELECT_RECORDS, kind_and_time_conditions, stored_records
from edgekit.store.summaries import NO_NUMBER, number_condition, source_ids, wholly_wanted
from edgekit.store.words import fts5_query

if TYPE_CHECKING:
    import numpy as np

EVERYTHING = Filter()
_PAGE_RECORDS = 2000


class Codes(NamedTuple):
    numbers: "np.ndarray"
    """int64, rising. `Store.by_numbers` turns them into records."""
    codes: "np.ndarray"
    """uint8, one row of 48 for each number."""
    other_models: int
    """How many records match the filter but were left out, because another model made their codes."""


class Store:
    """A reader, for one thread at a time. With `missing_ok`, a folder without a store reads as empty."""

    def __init__(self, folder: str | Path | None = None, *, missing_ok: bool = False) -> None:
        self.folder = data_folder(folder)
        self.path = self.folder / FILE_NAME
        if not missing_ok and not self.path.exists():
            raise StoreError(f"{self.folder}: no store here; `edgekit run` makes one, and --data names it")
        with self._explained():
            self._connection = open_for_reading(self.path)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def records(
        self,
        wanted: Filter = EVERYTHING,
        *,
        limit: int | None = None,
        newest_first: bool = False,
        after: int | None = None,
    ) -> Iterator[Record]:
        """Records in the order in which they began, from the one that follows the number `after`."""
        after = after if after is not None else NO_NUMBER if newest_first else 0
        left = 1 << 62 if limit is None else limit
        # Page by page: a reader that waits on a pipe inside a transaction would make the log grow for ever.
        while left > 0:
            where, values = where_of(wanted, below=after) if newest_first else where_of(wanted, above=after)
            rows = self.query(
                f"{SELECT_RECORDS} WHERE {where} ORDER BY number {'DESC' * newest_first} LIMIT ?",
                [*values, min(left, _PAGE_RECORDS)],
            )
            yield from self._records(rows)
            if len(rows) < _PAGE_RECORDS:
                return
            after, left = rows[-1][1], left - len(rows)

    def search_text(self, wanted: Filter, limit: int | None = None) -> list[Record]:
        """The records that hold `wanted.text`: the shortest, which it fills best, then the newest first."""
        where, values = where_of(wanted)
        rows = self.query(
            f"SELECT number FROM records WHERE {where} ORDER BY length(text), number DESC LIMIT ?",
            [*values, -1 if limit is None else limit],
        )
        return self.by_numbers(number for (number,) in rows)

    def get(self, record_id: str) -> Record:
        parts = split_id(record_id)
        rows = self.query(f"{SELECT_RECORDS} WHERE session = ? AND number = ?", parts) if parts else []
        if not rows:
            raise InputError(f"{record_id}: no such record in {self.folder}")
        return self._records(rows)[0]

    def by_numbers(self, numbers: Iterable[int]) -> list[Record]:
        """The records in the order given, without any that were pruned meanwhile."""
        sql = f"{SELECT_RECORDS} WHERE number = ?"
        return self._records(row for number in numbers for row in self.query(sql, [int(number)]))

    def counts(self) -> dict[str, int]:
        """How many captions, shots and pictures there are."""
        [sums] = self.query("SELECT total(captions), total(shots), total(pictures) FROM summaries")
        return dict(zip(KINDS, map(int, sums), strict=True))

    def count(self, wanted: Filter = EVERYTHING) -> int:
        if wanted == EVERYTHING:
            return sum(self.counts().values())
        where, values = where_of(wanted)
        return self.value(f"SELECT count(*) FROM records WHERE {where}", values)

    def picture(self, record_id: str) -> bytes | None:
        """The record's crop or thumbnail as a JPEG, if it has one and the cap has not taken it."""
        return self.value(
            "SELECT jpeg FROM pictures JOIN records USING (number) WHERE session = ? AND number = ?",
            split_id(record_id) or (0, 0),
        )

    def original(self, record_id: str) -> Path | None:
        """The record's file. None for a live source, or if the file is gone or has changed."""
        for name, key in self.query(
            "SELECT path, key FROM records JOIN sources ON id = source"
            " WHERE session = ? AND number = ? AND path IS NOT NULL",
            split_id(record_id) or (0, 0),
        ):
            with suppress(InputError):
                if (path := Path(os.fsdecode(name))).is_file() and file_key(path) == key:
                    return path
        return None

    def style_identity(self) -> str | None:
        return self.fact("style_model")

    def style_model(self) -> Model | None:
        """The store's own copy of the model that makes its codes, which no update of edgekit replaces."""
        identity = self.style_identity()
        return find_model("style", self.folder / MODELS_FOLDER / identity) if identity else None

    def codes(self, wanted: Filter = EVERYTHING, model: str | None = None) -> Codes:
        """The codes that one model made, by default the store's, for the records that are wanted."""
        import numpy as np

        with self.snapshot():
            model_id = self.value(
                "SELECT id FROM models WHERE identity = ?", [model or self.style_identity()]
            )
            # Blocks know each record's kind; any other condition needs the rows.
            if whole := wholly_wanted(self._connection, wanted):
                before = self.numbers(wanted, below=whole.start * blocks.BLOCK_RECORDS)
                chosen = np.append(before, self.numbers(wanted, above=whole.stop * blocks.BLOCK_RECORDS - 1))
                occupied = [block for block in blocks.occupied(self._connection) if block in whole]
            else:
                chosen, occupied = self.numbers(wanted), []
            occupied = sorted([*occupied, *np.unique(chosen // blocks.BLOCK_RECORDS).tolist()])
            kind_wanted = np.zeros(256, bool)
            kind_wanted[[KIND_NUMBERS[kind] for kind in wanted.kinds]] = True
            numbers = np.empty(len(occupied) * blocks.BLOCK_RECORDS, np.int64)
            codes = np.empty((len(numbers), CODE_BYTES), np.uint8)
            count = others = 0
            for block in occupied:
                models, kinds, packed = (
                    np.frombuffer(b, np.uint8) for b in blocks.read(self._connection, block)
                )
                first = block * blocks.BLOCK_RECORDS
                if block in whole:
                    slots = np.flatnonzero(kind_wanted[kinds])
                else:
                    slots = chosen[slice(*chosen.searchsorted([first, first + blocks.BLOCK_RECORDS]))] - first
                coded = int(np.count_nonzero(models[slots]))
                slots = slots[models[slots] == model_id]
                end = count + len(slots)
                numbers[count:end] = slots + first
                packed.reshape(-1, CODE_BYTES).take(slots, axis=0, out=codes[count:end], mode="clip")
                count, others = end, others + coded - len(slots)
        return Codes(numbers[:count], codes[:count], others)

    def coded_by_model(self) -> dict[str, int]:
        """How many codes each style model made."""
        with self.snapshot():
            slots = b"".join(blocks.read(self._connection, n)[0] for n in blocks.occupied(self._connection))
            models = self.query("SELECT identity, id FROM models")
        return {identity: count for identity, model_id in models if (count := slots.count(model_id))}

    def numbers(self, wanted: Filter, *, above: int = 0, below: int = NO_NUMBER) -> "np.ndarray":
        """The rising numbers of the records that are wanted."""
        import numpy as np

        where, values = where_of(wanted, above=above, below=below)
        listed = self.value(f"SELECT group_concat(number) FROM records WHERE {where}", values)
        return np.sort(np.fromstring(listed or "", np.int64, sep=","), kind="stable")

    def hbops(self, length: int, wanted: Filter = EVERYTHING) -> Iterator[tuple["np.ndarray", "np.ndarray"]]:
        """Batches of numbers, with a uint8 row for each, of the records whose HBOP has `length` bytes.

        The store is held at one moment until the last batch is taken.
        """
        import numpy as np

        where, values = where_of(wanted)
        sql = f"SELECT number, hbop FROM records WHERE {where} AND length(hbop) = ?"
        with self._explained():
            cursor = self._connection.execute(sql, [*values, length])
            while rows := cursor.fetchmany(2 * _PAGE_RECORDS):
                packed = np.frombuffer(b"".join(row[1] for row in rows), np.uint8)
                yield np.array([row[0] for row in rows], np.int64), packed.reshape(-1, length)

    def head(self) -> tuple[int, int]:
        """The session that made the latest change, and that change."""
        rows = self.query("SELECT session, last_change FROM sessions ORDER BY last_change DESC LIMIT 1")
        return rows[0] if rows else (0, 0)

    def descends_from(self, checkpoint: Checkpoint) -> bool:
        with self._explained():
            return checkpoint.is_in_history_of(self._connection)

    def fact(self, name: str) -> Any:
        return self.value("SELECT value FROM facts WHERE name = ?", [name])

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Everything read inside sees the store at one moment. Keep it short."""
        with self._explained():
            self._connection.execute("SAVEPOINT snapshot")
            try:
                yield
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("RELEASE snapshot")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, values: Sequence[Any] = ()) -> Any:
        rows = self.query(sql, values)
        return rows[0][0] if rows else None

    def _records(self, rows: Iterable[Sequence[Any]]) -> list[Record]:
        with self._explained():
            return stored_records(rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with explained(self.path):
                yield
        except StoreDamagedError:
            # The writer may never touch the damaged pages itself.
            with suppress(OSError):
                (self.folder / CHECK_NAME).touch()
            raise


def where_of(wanted: Filter, *, above: int = 0, below: int = NO_NUMBER) -> tuple[str, list[Any]]:
    """A condition on `records` for those that are wanted, between two numbers, and its values."""
    conditions, values = kind_and_time_conditions(wanted)
    bounds, names = number_condition(wanted, above, below)
    conditions.append(bounds)
    values += names
    if wanted.source is not None:
        ids, names = source_ids(wanted)
        # With IN, each page would read all the sources, and a folder of pictures has one for each.
        conditions.append(f"EXISTS ({ids} AND id = source)")
        values += names
    if wanted.text is not None:
        conditions.append("number IN (SELECT rowid FROM words WHERE words MATCH ?)")
        values.append(fts5_query(wanted.text))
    return " AND ".join(conditions), values
