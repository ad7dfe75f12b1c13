"""Every statement that puts a record into the tables, for one writer's session."""

import sqlite3
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from edgekit.records import KIND_NUMBERS, KINDS, Record, number_of, split_id
from edgekit.store import blocks
from edgekit.store.database import StoreError
from edgekit.store.rows import PLAIN_COLUMNS, SELECT_RECORDS, plain_values, stored_records
from edgekit.store.summaries import Summaries
from edgekit.store.words import terms_of

_INSERT = (
    f"INSERT INTO records (session, number, source, model, change, {PLAIN_COLUMNS}) VALUES ({'?, ' * 22}?)"
)
_UPDATE = f"UPDATE records SET (model, change, {PLAIN_COLUMNS}) = ({'?, ' * 19}?) WHERE number = ?"
_PICTURE = "SELECT jpeg FROM pictures WHERE number = ?"
_MAX_MODELS = 255  # a block has one byte for each record's model


@dataclass(frozen=True)
class Source:
    name: str
    key: bytes
    path: bytes | None = None


@dataclass
class Change:
    """What is waiting to be written for one record. With a `source` it is new, and otherwise a revision."""

    fields: dict[str, Any] = field(default_factory=dict)
    picture: bytes | None = None
    source: Source | None = None


class Tables:
    """The caller opens and ends the transactions, with `begin` first and `end` last in each."""

    def __init__(self, connection: sqlite3.Connection, session: int, boot_id: str) -> None:
        self.connection = connection
        self._session, self._boot_id = session, boot_id
        self.last_number: int = self.value(
            "SELECT max(coalesce((SELECT max(number) FROM records), 0),"
            " coalesce((SELECT value FROM facts WHERE name = 'pruned'), 0))"
        )
        self._committed_change: int = self.value(
            "SELECT max((SELECT coalesce(max(last_change), 0) FROM sessions), coalesce(max(change), 0))"
            " FROM records"
        )
        self._change = self._committed_change
        self._models: dict[str | None, int | None] = {}
        self._sources: dict[bytes, int] = {}
        self._last_numbers: dict[int, int] = {}
        self._summaries = Summaries()
        self.latest_spans: deque[tuple[int, int]] = deque(maxlen=16)
        """They may still grow, though they have an end."""

    def begin(self) -> None:
        self._summaries = Summaries()
        # A rollback may have undone what these remember.
        self._models, self._sources, self._last_numbers = {None: None}, {}, {}

    def end(self) -> None:
        self._summaries.save(self.connection)
        self.connection.executemany(
            "UPDATE sources SET last_number = ?2 WHERE id = ?1 AND path IS NOT NULL",
            self._last_numbers.items(),
        )
        if self._change > self._committed_change:
            self.connection.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?)"
                " ON CONFLICT (session) DO UPDATE SET last_change = excluded.last_change",
                (self._session, self._boot_id, self.last_number + 1, self._change),
            )
            self._committed_change = self._change

    def apply(self, record_id: str, change: Change) -> Record | None:
        """Returns the record as written; None if nothing changed, or if it has been pruned."""
        session, number = split_id(record_id) or (0, 0)
        if change.source:
            record = Record(id=record_id, source=change.source.name, **change.fields)
            self.insert(session, number, self._source_id(change.source, number), record)
        else:
            found = self._select("session = ? AND number = ?", session, number)
            if not found:
                return None
            record = replace(found[0], **change.fields)
            same = plain_values(record) == plain_values(found[0]) and record.model == found[0].model
            if same and change.picture in (None, self.value(_PICTURE, number)):
                return None
            record = self._revise(found[0], record)
        if change.picture:
            self.connection.execute(
                "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", (number, self._change, change.picture)
            )
        return record

    def insert(self, session: int, number: int, source_id: int, record: Record) -> None:
        self._change += 1
        model_id = self._model_id(record.model)
        self.connection.execute(
            _INSERT, (session, number, source_id, model_id, self._change, *plain_values(record))
        )
        self._last_numbers[source_id] = number
        self._summaries.note(number, record, source_id)
        if record.kind == "watched":
            self.latest_spans.append((session, number))
        blocks.discard(self.connection, number)
        self._index_words(number, record)

    def finish_file(self, source: Source, recipe: str | None) -> None:
        self.connection.execute(
            "UPDATE sources SET finished_with = ? WHERE id = ?",
            (recipe, self._source_id(source, self.last_number + 1)),
        )

    def earlier_run(self, source: Source, recipe: str) -> list[Record] | None:
        """What is stored of a file, or None if it was run to its end with this recipe."""
        known = self.connection.execute(
            "SELECT id, first_number, finished_with, last_number FROM sources WHERE key = ?", (source.key,)
        ).fetchone()
        if not known:
            return []
        if known[2] == recipe:
            return None
        return self._select("source = ? AND number BETWEEN ? AND ?", *known[:2], known[3] or 1 << 62)

    def close_abandoned(self) -> list[Record]:
        """Closes what a dead writer left open, at the last time that its source was surely watched."""
        closed = []
        for record in self._select("end_ms IS NULL"):
            # A span is stored before the records that begin in it.
            watched_ms = self.value(
                "SELECT end_ms FROM records INDEXED BY spans WHERE number < ?1 AND kind = ?2 AND kind >= 64"
                " AND source = (SELECT source FROM records WHERE number = ?1) ORDER BY number DESC LIMIT 1",
                number_of(record.id),
                KIND_NUMBERS["watched"],
            )
            end_s = max(record.start_s, (watched_ms or 0) / 1000)
            closed.append(self._revise(record, replace(record, end_s=end_s)))
        return closed

    def note_boot_of(self, session: int) -> None:
        """For a session whose records are still to be written, by another."""
        self.connection.execute(
            "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, 0)",
            (session, self._boot_id, self.last_number + 1),
        )

    def first_number_of_boot(self) -> int:
        first = self.value("SELECT min(first_number) FROM sessions WHERE boot_id = ?", self._boot_id)
        return first or self.last_number + 1

    def correct_utc(self, first: int, last: int, offset_s: float, trusted: bool) -> None:
        """Dates anew, from their monotonic times, this boot's untrusted records in a range of numbers."""
        for record in self._select("number BETWEEN ? AND ? AND NOT utc_trusted", first, last):
            if record.monotonic_s is not None and record.boot_id == self._boot_id:
                utc_s = record.monotonic_s + offset_s
                if trusted or abs(utc_s - record.utc_s) > 1:
                    self._revise(record, replace(record, utc_s=utc_s, utc_trusted=trusted))

    def set_fact(self, name: str, value: Any) -> None:
        self.connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))

    def add_to_fact(self, name: str, amount: int) -> None:
        self.set_fact(name, (self.value("SELECT value FROM facts WHERE name = ?", name) or 0) + amount)

    def value(self, sql: str, *values: Any) -> Any:
        row = self.connection.execute(sql, values).fetchone()
        return row[0] if row else None

    def _revise(self, old: Record, new: Record) -> Record:
        # A re-encoding leaps ahead, to win even where this store is a backup that lacks later revisions.
        leap = old.model is not None and new.model != old.model
        new = replace(new, revision=(old.revision // 1000 + 1) * 1000 if leap else old.revision + 1)
        number = number_of(new.id)
        self._change += 1
        self.connection.execute(
            _UPDATE, (self._model_id(new.model), self._change, *plain_values(new), number)
        )
        self._summaries.note(number, new)
        if (new.code, new.model) != (old.code, old.model):
            blocks.discard(self.connection, number)
        if new.text != old.text:
            if old.text:
                self.connection.execute("DELETE FROM words WHERE rowid = ?", (number,))
            self._index_words(number, new)
        return new

    def _index_words(self, number: int, record: Record) -> None:
        if record.text and record.kind in KINDS:
            terms = " ".join(terms_of(record.text))
            self.connection.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (number, terms))

    def _select(self, where: str, *values: Any) -> list[Record]:
        return stored_records(self.connection.execute(f"{SELECT_RECORDS} WHERE {where}", values))

    def _source_id(self, source: Source, number: int) -> int:
        if source.key not in self._sources:
            self.connection.execute(
                "INSERT OR IGNORE INTO sources (name, key, path, first_number) VALUES (?, ?, ?, ?)",
                (source.name, source.key, source.path, number),
            )
            self._sources[source.key] = self.value("SELECT id FROM sources WHERE key = ?", source.key)
        return self._sources[source.key]

    def _model_id(self, identity: str | None) -> int | None:
        if identity not in self._models:
            self.connection.execute("INSERT OR IGNORE INTO models (identity) VALUES (?)", (identity,))
            model_id = self.value("SELECT id FROM models WHERE identity = ?", identity)
            if model_id > _MAX_MODELS:
                raise StoreError(f"a store can have had at most {_MAX_MODELS} style models; begin a new one")
            self._models[identity] = model_id
        return self._models[identity]
