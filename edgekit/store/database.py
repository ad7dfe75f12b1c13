"""The store's SQLite file: its schema, how it is opened, and what its failures mean."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edgekit.errors import EdgekitError
from edgekit.store.config import MODELS_FOLDER

FILE_NAME = "store.db"
APPLICATION_ID = int.from_bytes(b"EKst", "big")
# A commit rewrites a dozen pages, however little it changes in each, so small pages spare the SD card.
PAGE_BYTES = 512

# Step N takes a store from format N to N + 1. Released steps never change.
MIGRATIONS = [
    """
    CREATE TABLE records (
        number INTEGER PRIMARY KEY,     -- with `session`, the id
        kind INTEGER NOT NULL,
        source INTEGER NOT NULL,
        model INTEGER,
        utc_ms INTEGER NOT NULL,
        start_ms INTEGER NOT NULL,
        end_ms INTEGER,
        session INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        change INTEGER NOT NULL,        -- rises with every write; sync follows it
        utc_trusted INTEGER NOT NULL,
        monotonic_ms INTEGER,
        x INTEGER, y INTEGER, width INTEGER, height INTEGER,
        score INTEGER,                  -- thousandths
        unread INTEGER NOT NULL,
        role TEXT,
        code BLOB,
        text TEXT,
        hbop BLOB,
        objects TEXT
    );
    CREATE TABLE sources (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        key BLOB NOT NULL UNIQUE,       -- a digest of a file's place and content, or of a live source's name
        path BLOB,
        first_number INTEGER NOT NULL,
        last_number INTEGER,            -- kept for files only, to spare a live source a page in each commit
        finished_with TEXT              -- the recipe of the run that reached the file's end
    );
    CREATE TABLE pictures (number INTEGER PRIMARY KEY, change INTEGER NOT NULL, jpeg BLOB NOT NULL);
    CREATE TABLE sessions (
        session INTEGER PRIMARY KEY, boot_id TEXT NOT NULL, first_number INTEGER NOT NULL,
        last_change INTEGER NOT NULL
    );
    CREATE TABLE models (id INTEGER PRIMARY KEY, identity TEXT NOT NULL UNIQUE);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value);
    CREATE TABLE code_blocks (block INTEGER PRIMARY KEY, models BLOB, kinds BLOB, codes BLOB);
    CREATE TABLE summaries (
        block INTEGER PRIMARY KEY, captions INTEGER, shots INTEGER, pictures INTEGER,
        first_ms INTEGER, last_ms INTEGER,
        sole_source INTEGER             -- 0 where the block has several
    );
    CREATE INDEX spans ON records (kind) WHERE kind >= 64;
    CREATE UNIQUE INDEX records_by_change ON records (change);
    CREATE INDEX open_records ON records (source) WHERE end_ms IS NULL;
    CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = ascii, columnsize = 0);
    """
]
FORMAT = len(MIGRATIONS)


class StoreError(EdgekitError):
    """The store cannot be opened, read or written."""


class StoreFullError(StoreError):
    """The disk is full, or the store is at its cap with nothing that it may drop."""


class StoreDamagedError(StoreError):
    """The database is damaged. The next writer salvages it."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns SQLite's failures into ours. Python 3.10 gives no error codes, so this goes by the message."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # SQLite quotes a damaged schema in its message, which Python then fails to decode.
        message = str(error) if isinstance(error, sqlite3.DatabaseError) else "malformed schema"
        # A full disk shows as an I/O error when it stops the log's index from growing, or on a quota.
        if "disk is full" in message or "disk I/O error" in message:
            raise StoreFullError(
                f"{path}: the disk is full or failing ({message}); free some space"
            ) from error
        signs = ("malformed", "not a database", "corrupt", "unsupported file format", "vtable constructor")
        if any(sign in message for sign in (*signs, "Could not decode", "invalid fts5 file format")):
            raise StoreDamagedError(
                f"{path}: the store is damaged ({message}); the next `edgekit run` salvages it"
            ) from error
        raise StoreError(f"{path}: {message}") from error


def open_for_reading(path: Path) -> sqlite3.Connection:
    """Opens the store without changing it. A store that does not exist yet reads as an empty one."""
    if path.exists():
        with ExitStack() as undo:
            connection = undo.enter_context(closing(connect_for_reading(path)))
            if _format_of(connection, path):
                undo.pop_all()
                return connection
    return _empty_store()


def connect_for_reading(path: Path) -> sqlite3.Connection:
    """Opens an existing SQLite file, whatever it holds, also on a full or read-only disk."""
    _refuse_emptied(path)
    log = Path(f"{path}-wal")
    try:
        # Only a connection that may write tidies away the log files that opening it makes.
        return _open_existing(path, "mode=ro" if log.exists() else "mode=rw")
    except sqlite3.OperationalError:
        # Such a disk has no room for the log's index. Without a log, none is needed.
        if log.exists() and log.stat().st_size:
            raise
        return _open_existing(path, "immutable=1")


def is_sound(connection: sqlite3.Connection) -> bool:
    """Reads the whole file."""
    names = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'words_%'"
    with closing(_empty_store()) as fresh:
        whole = set(fresh.execute(names)) <= set(connection.execute(names))
    return whole and connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Opens or creates the store. The caller holds the writer's lock."""
    _refuse_emptied(path)
    connection = _connect(path.resolve().as_uri())
    try:
        version = _format_of(connection, path)
        connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        connection.execute("PRAGMA journal_mode = WAL")
        # Under NORMAL, a power cut could undo a record that was already reported as stored.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = FAST")  # Debian's default writes zeros over freed pages
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("PRAGMA cell_size_check = ON")
        _migrate(connection, version)
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, mode: str = "IMMEDIATE") -> Iterator[None]:
    connection.execute(f"BEGIN {mode}")
    with connection:
        yield


def _open_existing(path: Path, option: str) -> sqlite3.Connection:
    with ExitStack() as undo:
        connection = undo.enter_context(closing(_connect(f"{path.resolve().as_uri()}?{option}")))
        connection.execute("PRAGMA query_only = ON")
        connection.execute("PRAGMA schema_version").fetchall()  # SQLite opens the log at the first read
        undo.pop_all()
    return connection


def _refuse_emptied(path: Path) -> None:
    """SQLite would take an empty file for a new database, and delete the log beside it.

    A store copies its style model only after its database has been written.
    """
    was_used = path.name == FILE_NAME and path.exists() and path.with_name(MODELS_FOLDER).exists()
    if was_used and not path.stat().st_size:
        raise sqlite3.DatabaseError("malformed: the file is empty")


def _empty_store() -> sqlite3.Connection:
    connection = _connect(":memory:")
    _migrate(connection, 0)
    return connection


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False)


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path}: another program's database; choose another folder with --data")
    if version > FORMAT:
        raise StoreError(f"{path}: made by a newer edgekit (format {version}); update edgekit to use it")
    return version


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(
            f"BEGIN; {step}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
        )
