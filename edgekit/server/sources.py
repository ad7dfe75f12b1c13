"""Notes when each source had records, so that a search by source need not read all the others'.

A filter may give a source's whole name, its file's name, or a folder. Each of those ends in one of the
parts between the name's slashes, so the times are kept by part. They only ever widen, which is always safe.
"""

from collections.abc import Iterable
from typing import NamedTuple

from edgekit.server.connection import Connection
from edgekit.store.rows import storable

_PART_CHARACTERS = 200  # PostgreSQL cannot index a long value
_WIDEN = """
    INSERT INTO source_parts AS old VALUES (?, ?, ?, ?) ON CONFLICT (part, device) DO UPDATE SET
        first_ms = CASE WHEN excluded.first_ms < old.first_ms THEN excluded.first_ms ELSE old.first_ms END,
        last_ms = CASE WHEN excluded.last_ms > old.last_ms THEN excluded.last_ms ELSE old.last_ms END"""


class Extent(NamedTuple):
    device: int | None
    """None if there are several."""
    first_ms: int
    last_ms: int


def note_sources(connection: Connection, device: int, records: Iterable[tuple[str, int]]) -> None:
    """For the source and `utc_ms` of each record that is written."""
    by_source: dict[str, list[int]] = {}
    for source, utc_ms in records:
        by_source.setdefault(source, []).append(utc_ms)
    by_part: dict[str, list[int]] = {}
    for source, times_ms in by_source.items():
        ends_ms = min(times_ms), max(times_ms)
        for part in set(_parts(source)):
            by_part.setdefault(part, []).extend(ends_ms)
    connection.run_many(_WIDEN, [(part, device, min(ms), max(ms)) for part, ms in by_part.items()])


def extent_of(connection: Connection, source: str, device: int | None) -> Extent | None:
    """Holds every record that the filter `source` can match. None if it can match none."""
    part = _parts(storable(source).removeprefix("./").rstrip("/"))[-1]
    [(lowest, highest, first_ms, last_ms)] = connection.rows(
        "SELECT min(device), max(device), min(first_ms), max(last_ms) FROM source_parts WHERE part = ?"
        + ("" if device is None else f" AND device = {device:d}"),
        [part],
    )
    return None if lowest is None else Extent(lowest if lowest == highest else None, first_ms, last_ms)


def _parts(source: str) -> list[str]:
    return [part[:_PART_CHARACTERS] for part in source.split("/")]
