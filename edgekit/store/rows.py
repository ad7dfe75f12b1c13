"""Records as SQL rows and filters as SQL conditions. The server's table has the same column names."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import msgspec

from edgekit.records import CODE_BYTES, KIND_NUMBERS, Filter, FoundObject, Record, kind_name, make_id

PLAIN_COLUMNS = (
    "revision, kind, start_ms, end_ms, utc_ms, utc_trusted, monotonic_ms, "
    "x, y, width, height, score, unread, role, code, text, hbop, objects"
)
"""The columns that stand alone, without the id and the names that the store keeps in other tables."""

SELECT_RECORDS = f"""
    SELECT session, number,
        coalesce((SELECT name FROM sources WHERE id = source), 'unknown'),
        (SELECT identity FROM models WHERE id = model),
        (SELECT boot_id FROM sessions WHERE sessions.session = records.session),
        {PLAIN_COLUMNS}, change
    FROM records"""
"""Rows for `record_from`, out of a store's tables."""

LASTS_MS = "CASE WHEN monotonic_ms IS NULL THEN 0 ELSE end_ms - start_ms END"
"""A file's records all happen at the moment when they are stored; only live ones last in UTC."""

Count = Annotated[int, msgspec.Meta(ge=1, lt=10**15)]
_Milliseconds = Annotated[int, msgspec.Meta(ge=-(10**13), le=10**13)]  # three centuries either way
_Small = Annotated[int, msgspec.Meta(ge=-(10**9), le=10**9)]
_Code = Annotated[bytes, msgspec.Meta(min_length=CODE_BYTES, max_length=CODE_BYTES)]
PLAIN_TYPES: tuple[Any, ...] = (
    *(Count, int, _Milliseconds, _Milliseconds | None, _Milliseconds, Literal[0, 1], _Milliseconds | None),
    *[_Small | None] * 5,
    *(Literal[0, 1], str | None, _Code | None, str | None, bytes | None, str | None),
)
"""For msgspec, to check `PLAIN_COLUMNS` that come off the wire or out of a damaged file."""

_KNOWN_KINDS = frozenset(KIND_NUMBERS.values())
_decode_objects = msgspec.json.Decoder(tuple[FoundObject, ...]).decode


def thousandths(value: float | None) -> int | None:
    return None if value is None else round(value * 1000)


def storable(text: str) -> str:
    """Spells out what databases cannot hold: NUL, and the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def plain_values(record: Record) -> tuple[Any, ...]:
    """The values of `PLAIN_COLUMNS`."""
    return (
        record.revision,
        KIND_NUMBERS[record.kind],
        thousandths(record.start_s),
        thousandths(record.end_s),
        thousandths(record.utc_s),
        int(record.utc_trusted),
        thousandths(record.monotonic_s),
        *(record.box or (None,) * 4),
        thousandths(record.score),
        int(record.unread),
        record.role,
        record.code,
        record.text,
        record.hbop,
        None if record.objects is None else msgspec.json.encode(record.objects).decode(),
    )


def check_plain(values: Sequence[Any]) -> None:
    """Raises ValueError for what `PLAIN_TYPES` cannot see."""
    if values[1] not in _KNOWN_KINDS:
        raise ValueError(f"kind {values[1]} is unknown to this release")
    if values[7:11].count(None) not in (0, 4):
        raise ValueError("a part of its box is missing")
    if values[17] is not None:
        try:
            _decode_objects(values[17])
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"its objects are illegible: {error}") from error


def stored_records(rows: Iterable[Sequence[Any]]) -> list[Record]:
    """`record_from` for a store's rows, in which SQLite, having no checksums, does not notice damage."""
    try:
        return [record_from(row) for row in rows]
    except (KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise sqlite3.DatabaseError("a row is malformed") from error


def record_from(row: Sequence[Any]) -> Record:
    """From session, number, source name, model identity, boot id and `PLAIN_COLUMNS`. More may follow."""
    session, number, source, model, boot_id, revision, kind, start_ms, end_ms, utc_ms, trusted = row[:11]
    monotonic_ms, x, y, width, height, score, unread, role, code, text, hbop, objects = row[11:23]
    return Record(
        id=make_id(session, number),
        revision=revision,
        kind=kind_name(kind),
        source=source,
        start_s=start_ms / 1000,
        end_s=None if end_ms is None else end_ms / 1000,
        box=None if x is None else (x, y, width, height),
        code=code,
        model=model,
        text=text,
        unread=bool(unread),
        score=None if score is None else score / 1000,
        role=role,
        hbop=hbop,
        objects=None if objects is None else _decode_objects(objects),
        utc_s=utc_ms / 1000,
        utc_trusted=bool(trusted),
        boot_id=None if monotonic_ms is None else boot_id,
        monotonic_s=None if monotonic_ms is None else monotonic_ms / 1000,
    )


def kind_and_time_conditions(wanted: Filter) -> tuple[list[str], list[Any]]:
    kinds = ", ".join(str(KIND_NUMBERS[kind]) for kind in wanted.kinds) or "NULL"
    conditions, values = time_conditions(wanted)
    return [f"kind IN ({kinds})", *conditions], values


def time_conditions(wanted: Filter) -> tuple[list[str], list[Any]]:
    conditions = []
    values: list[Any] = []
    for condition, time_s in (
        (f"(end_ms IS NULL OR utc_ms + {LASTS_MS} >= ?)", wanted.since_utc_s),
        ("utc_ms < ?", wanted.until_utc_s),
        ("(end_ms IS NULL OR end_ms >= ?)", wanted.from_s),
        ("start_ms < ?", wanted.to_s),
    ):
        if time_s is not None:
            conditions.append(condition)
            values.append(thousandths(time_s))
    return conditions, values


def source_condition(column: str, source: str, exact: bool) -> tuple[str, list[Any]]:
    """Matches a source by its name, its file's name alone, or a folder that holds it."""
    if exact:
        return f"{column} = ?", [storable(source)]
    name = storable(source).removeprefix("./")
    folder = name.rstrip("/") + "/"
    return (
        f"({column} = ? OR substr({column}, 1, {len(folder)}) = ?"
        f" OR substr({column}, 1, {len(folder) + 2}) = ?"
        f" OR substr({column}, length({column}) - {len(name)}) = ?)",
        [name, folder, f"./{folder}", f"/{name}"],
    )
