"""The records that devices have sent. These queries run on both databases."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgekit.records import kind_name, split_id
from edgekit.server.catalogue import Catalogue, Device, Entry, NotFoundError, Query, Tally
from edgekit.server.connection import listed
from edgekit.server.database import Database, Likeness
from edgekit.server.selection import Cursor, Selection
from edgekit.store.rows import PLAIN_COLUMNS, record_from, storable

_ENTRIES = f"""
    SELECT session, number, source, model,
        (SELECT boot_id FROM boots WHERE boots.device = records.device AND boots.session = records.session),
        {PLAIN_COLUMNS}, seq, (SELECT name FROM devices WHERE id = device),
        EXISTS (SELECT 1 FROM pictures WHERE pictures.seq = records.seq)
    FROM records"""
_MISSED_HEARTBEATS = 3
_MANY_TALLIES, _TALLIES_KEPT_S = 1000, 10


class Fleet(Catalogue):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._coded: tuple[float, dict[str, int]] = 0.0, {}

    def keys(self, query: Query, limit: int, after: Cursor | None = None) -> list[Cursor]:
        with self._selection(query, after) as selection:
            return selection.newest(limit)

    def entries(self, keys: list[int]) -> dict[int, Entry]:
        rows = self._rows(f"{_ENTRIES} WHERE seq IN {listed(keys)}")
        return {row[-3]: Entry(row[-2], record_from(row), bool(row[-1])) for row in rows}

    def key_of(self, record_id: str, device: str | None) -> int | None:
        # A card and its clone can each have their own revision of a record.
        rows = self._rows(
            "SELECT seq, name FROM records JOIN devices ON id = device WHERE session = ? AND number = ?"
            " ORDER BY revision DESC, seq",
            split_id(record_id) or (0, 0),
        )
        return next((seq for seq, name in rows if device in (None, name)), None)

    def picture(self, key: int) -> bytes | None:
        rows = self._rows("SELECT jpeg FROM pictures WHERE seq = ?", [key])
        return rows[0][0] if rows else None

    def nearest_keys(self, likeness: Likeness, query: Query) -> list[tuple[int, float]]:
        with self._selection(query) as selection:
            return self._database.nearest(likeness, selection)

    def grouped(self, columns: str, query: Query) -> list[Any]:
        with self._selection(query) as selection:
            return selection.connection.rows(*selection.select(columns, "GROUP BY 1"))

    def tallies(self) -> list[Tally]:
        rows = self._rows(
            "SELECT name, kind, sum(records) FROM tallies JOIN devices ON id = device GROUP BY name, kind"
        )
        return [Tally(name, kind_name(kind), int(count)) for name, kind, count in rows]

    def coded_by_model(self) -> dict[str, int]:
        if time.monotonic() < self._coded[0]:
            return self._coded[1]
        rows = self._rows(
            "SELECT model, sum(records), count(*) FROM tallies WHERE model != '' GROUP BY model"
        )
        counts = {model: int(count) for model, count, _ in rows if count}
        # For thousands of devices, summing anew would take longer than the search that asks.
        if sum(row[2] for row in rows) > _MANY_TALLIES:
            self._coded = time.monotonic() + _TALLIES_KEPT_S, counts
        return counts

    def devices(self) -> list[Device]:
        rows = self._rows(
            "SELECT name, seen_ms, health, revoked_ms IS NOT NULL OR role != 'device',"
            " (SELECT count(*) FROM refusals WHERE device = devices.id) FROM devices JOIN tokens USING (name)"
        )
        found = []
        for name, seen_ms, health_text, revoked, refused in sorted(rows):
            health = json.loads(health_text) if health_text else None
            patience_s = _MISSED_HEARTBEATS * (health["heartbeat_s"] if health else 60)
            heard = (
                "new" if not seen_ms else "online" if time.time() < seen_ms / 1000 + patience_s else "silent"
            )
            found.append(
                Device(name, "revoked" if revoked else heard, seen_ms and seen_ms / 1000, health, refused)
            )
        return found

    def has_devices(self) -> bool:
        return bool(self._rows("SELECT 1 FROM devices LIMIT 1"))

    @contextmanager
    def _selection(self, query: Query, after: Cursor | None = None) -> Iterator[Selection]:
        with self._database.reading() as connection:
            device = None
            if query.device is not None:
                device = connection.value("SELECT id FROM devices WHERE name = ?", [storable(query.device)])
                if device is None:
                    raise NotFoundError(f"{query.device}: no such device")
            yield Selection(connection, query.wanted, device, after)

    def _rows(self, sql: str, values: Any = ()) -> list[Any]:
        with self._database.reading() as connection:
            return connection.rows(sql, values)
