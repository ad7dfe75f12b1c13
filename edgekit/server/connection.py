"""One connection to either database, and pieces of SQL for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

Values = Sequence[Any]


class Sql(NamedTuple):
    text: str
    values: Values = ()


class Words(NamedTuple):
    """Two ways to the same records: those that hold some words."""

    seqs: Sql
    """A query that lists them all, from the index."""
    test: Sql
    """A condition on one row of `records`, whose cost does not depend on how common the words are."""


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

    @abstractmethod
    def words(self, query: str) -> Words: ...

    @abstractmethod
    def records_by(self, index: str) -> Sql:
        """Stands for `records` after FROM, in a query that is meant to use this index."""

    @abstractmethod
    def records_among(self, seqs: Sql) -> Sql:
        """Stands for `records` after FROM. It holds the rows that a query names, and reads no others."""

    def has_fewer(self, query: Sql, count: int) -> bool:
        """Whether a query gives fewer than `count` rows. It stops at that many."""
        return not self.rows(f"{query.text} LIMIT 1 OFFSET {count - 1:d}", query.values)

    def rows(self, sql: str, values: Values = ()) -> list[Any]:
        return self.run(sql, values).fetchall()

    def value(self, sql: str, values: Values = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None


def joined(separator: str, *pieces: Sql | str) -> Sql:
    each = [Sql(piece) if isinstance(piece, str) else piece for piece in pieces]
    return Sql(separator.join(sql.text for sql in each), [value for sql in each for value in sql.values])


def listed(numbers: Iterable[int]) -> str:
    """Integers for `IN`, written out, since both databases limit the number of values."""
    return f"({','.join(f'{number:d}' for number in numbers) or 'NULL'})"
