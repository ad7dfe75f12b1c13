"""What the server asks of a database. All SQL outside `sqlite.py` and `postgres.py` runs on both."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from edgekit.errors import EdgekitError, MissingExtraError
from edgekit.server.schema import FORMAT, MIGRATIONS
from edgekit.store.config import SERVER_FILE_NAME

Values = Sequence[Any]


class DatabaseError(EdgekitError):
    """The server's database cannot be reached, read or written."""


class Likeness(NamedTuple):
    """A search by style."""

    code: bytes
    model: str
    limit: int
    colour_bytes: int = 0
    colour_weight: float = 1.0


class Selection(NamedTuple):
    """Some of the rows of `records`."""

    where: str
    values: list[Any]
    kinds: list[int]
    by_kind_alone: bool


class Connection(ABC):
    """SQL has `?` for its values."""

    @abstractmethod
    def run(self, sql: str, values: Values = ()) -> Any:
        """Returns the driver's cursor."""

    @abstractmethod
    def run_many(self, sql: str, rows: Sequence[Values]) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: str, rows: Iterable[Values]) -> None:
        """Adds new rows, in the database's fastest way."""

    @abstractmethod
    def lock_sessions(self, sessions: Iterable[int]) -> None:
        """Waits for other transactions that write these sessions' records, and keeps new ones waiting."""

    @abstractmethod
    def new_seqs(self, count: int) -> Sequence[int]:
        """Keys for new rows of `records`."""

    @abstractmethod
    def index_words(self, terms: dict[int, list[str]], *, revised: bool) -> None:
        """Makes records' words findable. `revised` ones lose the words that they had."""

    @abstractmethod
    def index_codes(self, codes: dict[int, bytes | None], *, revised: bool) -> None:
        """As `index_words`."""

    def rows(self, sql: str, values: Values = ()) -> list[Any]:
        return self.run(sql, values).fetchall()

    def value(self, sql: str, values: Values = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None


class Database(ABC):
    """Threads may share it, and any number of processes may open the same one."""

    name: str
    """For messages. It holds no password."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """One transaction, which is durable when the block ends."""

    @abstractmethod
    def text_condition(self, words: str) -> tuple[str, str]:
        """A condition on `records`, and its one value."""

    @abstractmethod
    def nearest(self, likeness: Likeness, selection: Selection) -> list[tuple[int, float]]:
        """The seq and distance of the nearest records, best first."""

    @abstractmethod
    def warm_up(self) -> None:
        """Does now what would slow the first search."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_database(folder: Path, url: str | None = None, *, create: bool = True) -> Database:
    """Opens PostgreSQL at `url`, or else the SQLite file in `folder`, and brings its tables up to date."""
    if not url:
        from edgekit.server.sqlite import SqliteDatabase

        if not create and not (folder / SERVER_FILE_NAME).exists():
            raise DatabaseError(f"{folder}: no server database here; --data names its folder")
        return SqliteDatabase(folder)
    try:
        from edgekit.server.postgres import PostgresDatabase
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error
    return PostgresDatabase(url)


def pending_statements(name: str, version: int, dialect: dict[str, str]) -> list[str]:
    """What takes a database from `version` to this release's format."""
    if version > FORMAT:
        raise DatabaseError(f"{name}: made by a newer edgekit (format {version}); update edgekit to use it")
    statements = ";".join(MIGRATIONS[version:]).format(**dialect).split(";")
    return [statement for statement in statements if statement.strip()]


def listed(numbers: Iterable[int]) -> str:
    """Integers for `IN`, written out, since both databases limit the number of values."""
    return f"({','.join(f'{number:d}' for number in numbers) or 'NULL'})"
