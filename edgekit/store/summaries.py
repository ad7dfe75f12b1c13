"""A row for each block of records, so that neither a count nor a look at the last hour reads them all."""

import sqlite3
from collections.abc import Iterable

from edgekit.records import KIND_NUMBERS, KINDS, Filter, Record
from edgekit.store.blocks import BLOCK_RECORDS
from edgekit.store.rows import LASTS_MS, thousandths

NO_NUMBER = 1 << 62
_FIRST_SPAN = KIND_NUMBERS["watched"]
_ADD = """
    INSERT INTO summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (block) DO UPDATE SET
        captions = captions + ?2, shots = shots + ?3, pictures = pictures + ?4,
        first_ms = min(first_ms, ?5), last_ms = max(last_ms, ?6)"""


class Summaries:
    """Gathers one transaction's additions. A block's times only ever widen, which is always safe."""

    def __init__(self) -> None:
        self._rows: dict[int, list[int]] = {}

    def note(self, number: int, record: Record, *, new: bool) -> None:
        if record.kind in KINDS:
            lasts_s = (
                0 if record.monotonic_s is None or record.end_s is None else record.end_s - record.start_s
            )
            first_ms, last_ms = round(record.utc_s * 1000), round((record.utc_s + lasts_s) * 1000) + 1
            row = self._rows.setdefault(number // BLOCK_RECORDS, [0, 0, 0, first_ms, last_ms])
            row[KINDS.index(record.kind)] += new
            row[3:] = min(row[3], first_ms), max(row[4], last_ms)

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
        f" min(utc_ms), max(utc_ms + coalesce({LASTS_MS}, 0))"
        f" FROM records WHERE kind < {_FIRST_SPAN} GROUP BY 1"
    )


def number_condition(wanted: Filter, above: int, below: int) -> str:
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
    spans = "" if any(listed) else f" AND number IN (SELECT number FROM records WHERE kind >= {_FIRST_SPAN})"
    return f"number > {low} AND number < {high}{spans}"
