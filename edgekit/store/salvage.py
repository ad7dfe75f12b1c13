"""Builds a new database from what is legible in a damaged one, and sets the damaged one aside."""

import re
import secrets
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from edgekit.records import KIND_NUMBERS, format_utc
from edgekit.store import summaries
from edgekit.store.config import MODELS_FOLDER
from edgekit.store.database import FILE_NAME, explained, open_for_writing, transaction
from edgekit.store.pages import rows_in
from edgekit.store.rows import PLAIN_COLUMNS, PLAIN_TYPES, Count, check_plain
from edgekit.store.style_model import flush_to_disk
from edgekit.store.words import terms_of

DAMAGED_FOLDER = "damaged"
UNDATED_NAME = "undated"
"""Lies in a copy's folder until a trusted clock has given that its time."""
KEPT_COPIES = 3
_PARTIAL_NAME, _READY_NAME = "salvage.partial", "salvage.ready"
_SPARE_BYTES = 64 << 20  # pictures leave this much of the disk to the log and to new records
_IDENTITY = re.compile(r".+-[0-9a-f]{8}")

_STORED_ORDER = (
    "number, kind, source, model, utc_ms, start_ms, end_ms, session, revision, change, utc_trusted, "
    "monotonic_ms, x, y, width, height, score, unread, role, code, text, hbop, objects"
)
_RECORD_COLUMNS = f"session, number, source, model, change, {PLAIN_COLUMNS}"
_POSITIONS = [_STORED_ORDER.split(", ").index(name) for name in _RECORD_COLUMNS.split(", ")]
_ModelId = Annotated[int, msgspec.Meta(ge=1, le=255)]
_RecordRow: Any = tuple.__class_getitem__((int, Count, Count, _ModelId | None, Count, *PLAIN_TYPES))


def salvage(folder: Path) -> str:
    """Returns a report for the owner. A failure or a power cut leaves the damaged database in place."""
    path, partial = folder / FILE_NAME, folder / _PARTIAL_NAME
    partial.unlink(missing_ok=True)
    try:
        with explained(path), closing(open_for_writing(partial)) as connection:
            connection.execute("PRAGMA journal_mode = OFF")
            with transaction(connection):
                report = _rebuild(connection, folder)
        flush_to_disk(partial)
        partial.rename(folder / _READY_NAME)
    finally:
        partial.unlink(missing_ok=True)
    finish_salvage(folder)
    return f"{path}: {report}"


def finish_salvage(folder: Path) -> None:
    """Swaps a finished salvage in. Safe to repeat, since a power cut can fall between its renames."""
    if not (folder / _READY_NAME).exists():
        return
    earlier = damaged_copies(folder)
    aside = folder / DAMAGED_FOLDER / str(int(earlier[-1].name) + 1 if earlier else 1)
    aside.mkdir(parents=True)
    (aside / UNDATED_NAME).touch()
    for name in (f"{FILE_NAME}-shm", f"{FILE_NAME}-wal", FILE_NAME):
        with suppress(FileNotFoundError):
            (folder / name).rename(aside / name)
    flush_to_disk(aside, folder)
    (folder / _READY_NAME).rename(folder / FILE_NAME)
    flush_to_disk(folder)
    for copy in earlier[: 1 - KEPT_COPIES]:
        shutil.rmtree(copy)


def damaged_copies(folder: Path) -> list[Path]:
    """The folders that hold a database which was set aside, oldest first."""
    copies = (copy for copy in (folder / DAMAGED_FOLDER).glob("*") if copy.name.isdecimal())
    return sorted(copies, key=lambda copy: int(copy.name))


def _rebuild(connection: sqlite3.Connection, folder: Path) -> str:
    for rowid, values in rows_in(folder / FILE_NAME):
        with suppress(ValueError, OverflowError, msgspec.DecodeError, sqlite3.IntegrityError):
            _keep(connection, rowid, values)
    pictures = _keep_pictures(connection, folder)
    _name_lost_models(connection, folder)
    summaries.rebuild(connection)
    connection.create_function("terms_of", 1, lambda text: " ".join(terms_of(text)))
    span = KIND_NUMBERS["watched"]
    connection.execute(
        "INSERT INTO words (rowid, terms) SELECT number, terms_of(text) FROM records"
        " WHERE text != '' AND kind < ?",
        [span],
    )
    # A history of its own voids every sync checkpoint, so that all is offered to the server again.
    connection.execute(
        "INSERT INTO sessions SELECT ?, '', 0, coalesce(max(change), 0) FROM records", [secrets.randbits(63)]
    )
    # The id of a source whose name is lost must not pass to a new source.
    connection.execute(
        "INSERT OR IGNORE INTO sources (id, name, key, first_number)"
        " SELECT source, 'unknown', randomblob(16), min(number) FROM records GROUP BY source"
    )
    (records,) = connection.execute("SELECT count(*) FROM records WHERE kind < ?", [span]).fetchone()
    report = (
        f"found damaged on {format_utc(time.time())}; salvaged {records:,} records and {pictures:,} pictures,"
        f" and set the damaged file aside in {folder / DAMAGED_FOLDER}"
    )
    connection.execute("INSERT OR REPLACE INTO facts VALUES ('salvaged', ?)", [report])
    return report


def _keep(connection: sqlite3.Connection, rowid: int, values: list[Any]) -> None:
    """Tells a row's table by its shape. A table's INTEGER PRIMARY KEY is stored as NULL."""
    match values:
        case [None, *rest] if len(values) == len(_POSITIONS):
            stored = [rowid, *rest]
            row = msgspec.convert([stored[position] for position in _POSITIONS], _RecordRow)
            check_plain(row[5:])
            newer = "SELECT 1 FROM records WHERE number = ? AND change >= ?"
            if row[0] >= 0 and not connection.execute(newer, (rowid, row[4])).fetchone():
                marks = ", ".join("?" * len(row))
                connection.execute(
                    f"INSERT OR REPLACE INTO records ({_RECORD_COLUMNS}) VALUES ({marks})", row
                )
        case [None, str(name), bytes(key), bytes() | None as path, int(first_number), _, _]:
            # No file counts as finished, so that running it again brings back what was lost.
            connection.execute(
                "INSERT INTO sources VALUES (?, ?, ?, ?, ?, NULL, NULL)",
                (rowid, name, key, path, first_number),
            )
        case [None, str(boot_id), int(first_number), int()]:
            connection.execute("INSERT INTO sessions VALUES (?, ?, ?, 0)", (rowid, boot_id, first_number))
        case [None, str(identity)] if _IDENTITY.fullmatch(identity) and rowid < 256:
            connection.execute("INSERT INTO models VALUES (?, ?)", (rowid, identity))
        case ["style_model", str()] | ["lost" | "dropped_unsynced" | "pruned", int()]:
            connection.execute("INSERT INTO facts VALUES (?, ?)", values)


def _keep_pictures(connection: sqlite3.Connection, folder: Path) -> int:
    room_bytes = shutil.disk_usage(folder).free - _SPARE_BYTES
    for rowid, values in rows_in(folder / FILE_NAME):
        match values:
            case [None, int(change), bytes(jpeg)] if jpeg[:2] + jpeg[-2:] == b"\xff\xd8\xff\xd9":
                room_bytes -= len(jpeg) * 5 // 4
                if room_bytes < 0:
                    break
                connection.execute(
                    "INSERT INTO pictures SELECT number, ?2, ?3 FROM records WHERE number = ?1"
                    " ON CONFLICT (number) DO UPDATE SET change = ?2, jpeg = ?3 WHERE change < ?2",
                    (rowid, change, jpeg),
                )
    return connection.execute("SELECT count(*) FROM pictures").fetchone()[0]


def _name_lost_models(connection: sqlite3.Connection, folder: Path) -> None:
    """A store that has only ever had one style model shows its name in its folder."""
    copies = [copy.name for copy in (folder / MODELS_FOLDER).glob("*")]
    nameless = "SELECT DISTINCT model FROM records WHERE model NOT IN (SELECT id FROM models) AND model > 0"
    for (model_id,) in connection.execute(f"{nameless} ORDER BY model").fetchall():
        for identity in (*copies * (len(copies) == 1), f"unknown-{secrets.token_hex(4)}"):
            connection.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (model_id, identity))
    connection.execute(
        "INSERT OR IGNORE INTO facts SELECT 'style_model', identity FROM records JOIN models ON id = model"
        " ORDER BY change DESC LIMIT 1"
    )
