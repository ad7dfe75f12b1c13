"""The embedded database: one SQLite file, with its codes held in memory for exact search."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import Empty, LifoQueue
from typing import TYPE_CHECKING

from edgekit.server.connection import Connection, Sql, Values, Words, joined
from edgekit.server.database import Database, DatabaseError, Likeness, pending_statements
from edgekit.server.schema import FORMAT
from edgekit.server.selection import Selection
from edgekit.store.config import SERVER_FILE_NAME
from edgekit.store.database import transaction
from edgekit.store.words import fts5_query, spaced_phrases

if TYPE_CHECKING:
    from edgekit.server.held_codes import HeldCodes

APPLICATION_ID = int.from_bytes(b"EKsv", "big")
_DIALECT = {
    "serial": "INTEGER PRIMARY KEY",
    "key": "INTEGER PRIMARY KEY",
    "blob": "BLOB",
    "search_tables_1": """
        CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = ascii, columnsize = 0);
        CREATE TABLE recoded (position INTEGER PRIMARY KEY, seq INTEGER NOT NULL)""",
}


class SqliteConnection(Connection):
    def __init__(self, path: Path) -> None:
        self.driver = sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)

    def run(self, sql: str, values: Values = ()) -> sqlite3.Cursor:
        return self.driver.execute(sql, values)

    def run_many(self, sql: str, rows: Sequence[Values]) -> None:
        self.driver.executemany(sql, rows)

    def insert(self, table: str, columns: str, rows: Iterable[Values]) -> None:
        marks = ", ".join("?" * len(columns.split(",")))
        self.driver.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)

    def lock_sessions(self, sessions: Iterable[int]) -> None:
        """There is only ever one writer."""

    def new_seqs(self, count: int) -> Sequence[int]:
        first = self.value("SELECT coalesce(max(seq), 0) + 1 FROM records")
        return range(first, first + count)

    def index_words(self, terms: dict[int, list[str]], *, revised: bool) -> None:
        if revised:
            self.run_many("DELETE FROM words WHERE rowid = ?", [(seq,) for seq in terms])
        self.insert("words", "rowid, terms", ((seq, " ".join(each)) for seq, each in terms.items() if each))

    def index_codes(self, codes: dict[int, bytes | None], *, revised: bool) -> None:
        """Each process finds new records by their seq, and revised ones in `recoded`."""
        if revised:
            self.insert("recoded", "seq", ((seq,) for seq in codes))

    def words(self, query: str) -> Words:
        # MATCH would gather all of a common word's records first. The table has the terms between spaces.
        phrases = spaced_phrases(query)
        holds = " AND ".join(["instr(' ' || terms || ' ', ?)"] * len(phrases))
        return Words(
            Sql("SELECT rowid FROM words WHERE words MATCH ?", [fts5_query(query)]),
            Sql(f"text IS NOT NULL AND (SELECT {holds} FROM words WHERE rowid = records.seq)", phrases),
        )

    def records_by(self, index: str) -> Sql:
        return Sql(f"records INDEXED BY {index}")

    def records_among(self, seqs: Sql) -> Sql:
        return joined("", "(SELECT * FROM records NOT INDEXED WHERE seq IN (", seqs, ")) AS records")


class SqliteDatabase(Database):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = folder / SERVER_FILE_NAME
        self.name = str(self._path)
        self._idle: LifoQueue[SqliteConnection] = LifoQueue()
        self._write_lock, self._codes_lock = threading.Lock(), threading.Lock()
        self._codes: HeldCodes | None = None
        with self._explained(), ExitStack() as undo:
            self._turns = undo.enter_context((folder / "server.lock").open("ab"))
            self._writer = SqliteConnection(self._path)
            undo.callback(self._writer.driver.close)
            self._writer.run("PRAGMA synchronous = FULL")
            self._writer.run("PRAGMA cache_size = -65536")  # KiB
            self._writer.run("PRAGMA wal_autocheckpoint = 8000")
            self._writer.run(f"PRAGMA journal_size_limit = {64 << 20}")
            if self._pending():
                self._migrate()
            undo.pop_all()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained():
            try:
                connection = self._idle.get_nowait()
            except Empty:
                connection = SqliteConnection(self._path)
            try:
                with transaction(connection.driver, "DEFERRED"):
                    yield connection
            finally:
                self._idle.put(connection)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._turn(), self._explained(), transaction(self._writer.driver):
            yield self._writer

    def nearest(self, likeness: Likeness, selection: Selection) -> list[tuple[int, float]]:
        with self._current_codes() as codes:
            if selection.by_kind_alone:
                return codes.nearest(likeness, selection.kinds)
            wide = likeness._replace(limit=likeness.limit * 16)
            candidates = codes.nearest(wide, selection.kinds)
        # A loose filter passes enough of the nearest. A tight one matches few enough to list them all.
        passing = selection.among([seq for seq, _ in candidates])
        if len(passing) >= likeness.limit or len(candidates) < wide.limit:
            return [found for found in candidates if found[0] in passing][: likeness.limit]
        sql = joined("", "SELECT group_concat(seq) FROM (", selection.select("seq"), ")")
        among = _integers(selection.connection.value(*sql))
        with self._current_codes() as codes:
            return codes.nearest(likeness, selection.kinds, among)

    def warm_up(self) -> None:
        with self._current_codes():
            pass

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().driver.close()
        with self._write_lock:
            self._writer.driver.close()
            self._turns.close()

    @contextmanager
    def _current_codes(self) -> Iterator["HeldCodes"]:
        from edgekit.server.held_codes import HeldCodes

        with self._codes_lock:
            self._codes = self._codes or HeldCodes()
            # A short read at a time, since the log cannot be reset while one lasts.
            behind = True
            while behind:
                with self.reading() as connection:
                    behind = self._codes.catch_up(connection)
            yield self._codes

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One writer at a time in all processes: SQLite up to 3.51.2 has a race between a commit and
        another connection's checkpoint. A lock also queues fairly, where SQLite would poll."""
        with self._write_lock:
            fcntl.flock(self._turns, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._turns, fcntl.LOCK_UN)

    def _pending(self) -> list[str]:
        [(application, version, tables)] = self._writer.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != APPLICATION_ID:
            raise DatabaseError(f"{self.name}: another program's database; choose another folder with --data")
        return pending_statements(self.name, version, _DIALECT)

    def _migrate(self) -> None:
        with self._turn():
            self._writer.rows("PRAGMA journal_mode = WAL")
        with self.writing() as connection:
            for statement in self._pending():  # another process may have been first
                connection.run(statement)
            connection.run(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.run(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DatabaseError(f"{self.name}: {error}") from error


def _integers(joined: str | None) -> list[int]:
    return list(map(int, joined.split(","))) if joined else []
