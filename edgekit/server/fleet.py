"""The records that devices have sent. These queries run on both databases."""

import json
import time
from typing import Any

from edgekit.records import KIND_NUMBERS, Filter, kind_name, split_id
from edgekit.server.catalogue import Catalogue, Cursor, Device, Entry, NotFoundError, Query, Tally
from edgekit.server.database import Database, Likeness, Selection, listed
from edgekit.server.schema import BRIEF_MS, LASTING, LASTS_UNTIL, RARE
from edgekit.store.rows import (
    PLAIN_COLUMNS,
    kind_and_time_conditions,
    record_from,
    source_condition,
    storable,
)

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
        where, values, *_ = self._selection(query)
        if after:
            where += " AND utc_ms <= ? AND (utc_ms < ? OR seq < ?)"
            values += [after[0], *after]
        found: list[Cursor] = []
        for part in _parts_in_time(query.wanted):
            if len(found) < limit:
                found += self._rows(
                    f"SELECT utc_ms, seq FROM records WHERE {where}{part}"
                    " ORDER BY utc_ms DESC, seq DESC LIMIT ?",
                    [*values, limit - len(found)],
                )
        return found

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
        return self._database.nearest(likeness, self._selection(query))

    def grouped(self, columns: str, condition: str, query: Query) -> list[Any]:
        where, values, *_ = self._selection(query)
        parts = [
            f"SELECT {columns} FROM records WHERE {where} AND {condition}{part} GROUP BY 1"
            for part in _parts_in_time(query.wanted)
        ]
        return self._rows(" UNION ALL ".join(parts), values * len(parts))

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

    def _selection(self, query: Query) -> Selection:
        wanted = query.wanted
        conditions, values = kind_and_time_conditions(wanted)
        kinds = [KIND_NUMBERS[kind] for kind in wanted.kinds]
        if kinds and min(kinds) >= KIND_NUMBERS["picture"]:
            conditions.append(RARE)
        if query.device is not None:
            if not (ids := self._rows("SELECT id FROM devices WHERE name = ?", [storable(query.device)])):
                raise NotFoundError(f"{query.device}: no such device")
            conditions.append(f"device = {ids[0][0]:d}")
        if wanted.source is not None:
            condition, names = source_condition("source", wanted.source, wanted.exact_source)
            conditions.append(condition)
            values += names
        if wanted.text is not None:
            condition, words = self._database.text_condition(wanted.text)
            conditions.append(condition)
            values.append(words)
        return Selection(" AND ".join(conditions), values, kinds, query == Query(Filter(kinds=wanted.kinds)))

    def _rows(self, sql: str, values: Any = ()) -> list[Any]:
        with self._database.reading() as connection:
            return connection.rows(sql, values)


def _parts_in_time(wanted: Filter) -> list[str]:
    """Splits the records that reach past a time in two, each of which an index can find, the later first."""
    if wanted.since_utc_s is None:
        return [""]
    since_ms = round(wanted.since_utc_s * 1000)
    lasting = f"SELECT seq FROM records WHERE {LASTING} AND {LASTS_UNTIL} >= {since_ms}"
    return [
        f" AND utc_ms >= {since_ms - BRIEF_MS}",
        f" AND utc_ms + 0 < {since_ms - BRIEF_MS} AND seq IN ({lasting})",
    ]
