"""A row for each block of records, so that a count, or a filter by time or source, need not read them all."""

import sqlite3
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from edgekit.records import KIND_NUMBERS, KINDS, Filter, Record
from edgekit.store.blocks import BLOCK_RECORDS
from edgekit.store.rows import LASTS_MS, source_condition, thousandths

NO_NUMBER = 1 << 62
_FIRST_SPAN = KIND_NUMBERS["watched"]
_ADD = """
    INSERT INTO summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (block) DO UPDATE SET
        captions = captions + ?2, shots = shots + ?3, pictures = pictures + ?4,
        first_ms = min(first_ms, ?5), last_ms = max(last_ms, ?6),
        sole_source = sole_source * (?7 IS NULL OR sole_source = ?7)"""


class Summaries:
    """Gathers one transaction's additions. A block's times only ever widen, which is always safe."""

    def __init__(self) -> None:
        self._rows: dict[int, list[Any]] = {}

    def note(self, number: int, record: Record, source_id: int | None = None) -> None:
        """A new record comes with its source, and a revised one without."""
        if record.kind in KINDS:
            lasts_s = (
                0 if record.monotonic_s is None or record.end_s is None else record.end_s - record.start_s
            )
            first_ms, last_ms = round(record.utc_s * 1000), round((record.utc_s + lasts_s) * 1000) + 1
            row = self._rows.setdefault(number // BLOCK_RECORDS, [0, 0, 0, first_ms, last_ms, None])
            row[3:5] = min(row[3], first_ms), max(row[4], last_ms)
            if source_id is not None:
                row[KINDS.index(record.kind)] += 1
                row[5] = source_id if row[5] in (None, source_id) else 0

    def save(self, connection: sqlite3.Connection) -> None:
        connection.executemany(_ADD, [(block, *row) for block, row in self._rows.items()])


def subtract(connection: sqlite3.Connection, pruned: Iterable[tuple[int, int]]) -> None:
    """For the number and kind of each record that is gone."""
    rows = [(number // BLOCK_RECORDS, kind) for number, kind in pruned]
    connection.executemany(
        "UPDATE summaries SET captions = captions - (?2 = 1), shots = shots - (?2 = 2),"
        " pictures = pictures - (?2 = 3) WHERE block = ?1",
        rows,
    )
    sql = "DELETE FROM summaries WHERE block = ? AND captions + shots + pictures = 0"
    connection.executemany(sql, {row[:1] for row in rows})


def rebuild(connection: sqlite3.Connection) -> None:
    connection.execute(
        f"INSERT INTO summaries SELECT number / {BLOCK_RECORDS}, sum(kind = 1), sum(kind = 2), sum(kind = 3),"
        f" min(utc_ms), max(utc_ms + coalesce({LASTS_MS}, 0)), min(source) * (min(source) = max(source))"
        f" FROM records WHERE kind < {_FIRST_SPAN} GROUP BY 1"
    )


def source_ids(wanted: Filter) -> tuple[str, list[Any]]:
    """A query for the ids of the wanted sources, and its values."""
    assert wanted.source is not None
    condition, names = source_condition("name", wanted.source, wanted.exact_source)
    return f"SELECT id FROM sources WHERE {condition}", names


def wholly_wanted(connection: sqlite3.Connection, wanted: Filter) -> range:
    """The longest run of blocks in which only a record's kind decides whether it is wanted."""
    if (wanted.text, wanted.from_s, wanted.to_s) != (None, None, None):
        return range(0)
    conditions = ["1"]
    values: list[Any] = []
    if wanted.source is not None:
        ids, values = source_ids(wanted)
        conditions.append(f"sole_source IN ({ids})")
    for condition, time_s in (("first_ms >= ?", wanted.since_utc_s), ("last_ms < ?", wanted.until_utc_s)):
        if time_s is not None:
            conditions.append(condition)
            values.append(thousandths(time_s))
    rows = connection.execute(
        f"SELECT {' AND '.join(conditions)}, block FROM summaries ORDER BY block", values
    )
    runs = [[block for _, block in run] for whole, run in groupby(rows, lambda row: row[0]) if whole]
    longest = max(runs, key=len, default=None)
    return range(longest[0], longest[-1] + 1) if longest else range(0)


def number_condition(wanted: Filter, above: int, below: int) -> tuple[str, list[Any]]:
    """Narrows the numbers to look at. SQLite seeks by only one bound on each side, so they are merged."""
    low, high = f"{above:d}", f"{below:d}"
    listed = [kind in KINDS for kind in wanted.kinds]
    if all(listed) and wanted.since_utc_s is not None:
        since_ms = thousandths(wanted.since_utc_s)
        reaching = f"SELECT block * {BLOCK_RECORDS} FROM summaries WHERE last_ms >= {since_ms}"
        first_open = "SELECT min(number) FROM records INDEXED BY open_records WHERE end_ms IS NULL"
        firsts = (f"coalesce(({sql}), {NO_NUMBER})" for sql in (f"{reaching} ORDER BY block", first_open))
        low = f"max({low}, min({', '.join(firsts)}) - 1)"
    if all(listed) and wanted.until_utc_s is not None:
        begun = f"SELECT max(block) + 1 FROM summaries WHERE first_ms < {thousandths(wanted.until_utc_s)}"
        high = f"min({high}, coalesce(({begun}), 0) * {BLOCK_RECORDS})"
    values = []
    if all(listed) and wanted.source is not None:
        ids, names = source_ids(wanted)
        holding = f"FROM summaries WHERE sole_source = 0 OR sole_source IN ({ids})"
        low = f"max({low}, coalesce((SELECT min(block) {holding}), 0) * {BLOCK_RECORDS} - 1)"
        high = f"min({high}, coalesce((SELECT max(block) + 1 {holding}), 0) * {BLOCK_RECORDS})"
        values = names * 2
    spans = "" if any(listed) else f" AND number IN (SELECT number FROM records WHERE kind >= {_FIRST_SPAN})"
    return f"number > {low} AND number < {high}{spans}", values
