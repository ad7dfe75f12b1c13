"""A device's own store, read where it lies, with no sync and no copy."""

import socket
import time
from pathlib import Path
from typing import Any

import msgspec

from edgekit.records import SPAN_KINDS, Filter, number_of, split_id
from edgekit.server.catalogue import Catalogue, Device, Entry, NotFoundError, Query, Tally
from edgekit.server.connection import listed
from edgekit.server.database import Likeness
from edgekit.server.selection import Cursor
from edgekit.store import Store
from edgekit.store.notes import SYNC_NAME, SyncNote, read_note, writer_is_running
from edgekit.store.reader import where_of
from edgekit.store.status import backlog_of
from edgekit.store.summaries import NO_NUMBER
from edgekit.sync.health import health_of


class OwnStore(Catalogue):
    """Each call opens the store anew: a reader is for one thread, and a salvage replaces the file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, socket.gethostname()

    def keys(self, query: Query, limit: int, after: Cursor | None = None) -> list[Cursor]:
        where, values = self._where(query, after[1] if after else NO_NUMBER)
        sql = f"SELECT 0, number FROM records WHERE {where} ORDER BY number DESC LIMIT ?"
        return self._rows(sql, [*values, limit])

    def entries(self, keys: list[int]) -> dict[int, Entry]:
        with Store(self._folder) as store, store.snapshot():
            pictured = {
                key for (key,) in store.query(f"SELECT number FROM pictures WHERE number IN {listed(keys)}")
            }
            records = {number_of(record.id): record for record in store.by_numbers(keys)}
        return {key: Entry(self._name, record, key in pictured) for key, record in records.items()}

    def key_of(self, record_id: str, device: str | None) -> int | None:
        sql = "SELECT number FROM records WHERE session = ? AND number = ?"
        rows = self._rows(sql, split_id(record_id) or (0, 0))
        return rows[0][0] if rows else None

    def picture(self, key: int) -> bytes | None:
        rows = self._rows("SELECT jpeg FROM pictures WHERE number = ?", [key])
        return rows[0][0] if rows else None

    def nearest_keys(self, likeness: Likeness, query: Query) -> list[tuple[int, float]]:
        from edgekit.style.index import CodeIndex

        self._where(query)
        index = CodeIndex(likeness.colour_bytes)
        with Store(self._folder) as store:
            index.add(*store.codes(query.wanted, likeness.model)[:2])
        return index.nearest(likeness.code, likeness.limit, colour_weight=likeness.colour_weight)

    def grouped(self, columns: str, query: Query) -> list[Any]:
        where, values = self._where(query)
        return self._rows(f"SELECT {columns} FROM records WHERE {where} GROUP BY 1", values)

    def tallies(self) -> list[Tally]:
        with Store(self._folder) as store:
            spans = {kind: store.count(Filter(kinds=(kind,))) for kind in SPAN_KINDS}
            return [Tally(self._name, *counted) for counted in (store.counts() | spans).items()]

    def coded_by_model(self) -> dict[str, int]:
        with Store(self._folder) as store:
            return store.coded_by_model()

    def devices(self) -> list[Device]:
        note = read_note(self._folder / SYNC_NAME, SyncNote)
        with Store(self._folder) as store:
            health = health_of(store, backlog_of(store, note.checkpoint) if note.server else 0, None, 0)
        state = "online" if writer_is_running(self._folder) else "stopped"
        return [Device(self._name, state, time.time(), msgspec.to_builtins(health), len(note.refused))]

    def _where(self, query: Query, below: int = NO_NUMBER) -> tuple[str, list[Any]]:
        if query.device not in (None, self._name):
            raise NotFoundError(f"{query.device}: no such device")
        return where_of(query.wanted, below=below)

    def _rows(self, sql: str, values: Any = ()) -> list[Any]:
        with Store(self._folder) as store:
            return store.query(sql, values)
