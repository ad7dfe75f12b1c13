"""What the server asks of a database. All SQL outside `sqlite.py` and `postgres.py` runs on both."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from edgekit.errors import EdgekitError, MissingExtraError
from edgekit.server.connection import Connection
from edgekit.server.schema import FORMAT, MIGRATIONS
from edgekit.server.selection import Selection
from edgekit.store.config import SERVER_FILE_NAME


class DatabaseError(EdgekitError):
    """The server's database cannot be reached, read or written."""


class Likeness(NamedTuple):
    """A search by style."""

    code: bytes
    model: str
    limit: int
    colour_bytes: int = 0
    colour_weight: float = 1.0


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
