"""Finds the rows of `records` that a filter wants, by way of whichever index reaches them soonest.

Neither database's planner can tell how a word or a source is spread over time, and a wrong guess reads the
whole table. So each statement here suits only one index, and short counts choose between the statements.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edgekit.records import KIND_NUMBERS, Filter
from edgekit.server.connection import Connection, Sql, joined, listed
from edgekit.server.schema import BRIEF_MS
from edgekit.server.sources import extent_of
from edgekit.store.rows import source_condition, thousandths, time_conditions

Cursor = tuple[int, int]
"""A record's `utc_ms` and `seq`, which are its place among the newest."""

FIRST_BUDGET_ROWS = 500
_LISTED_PER_TESTED = 4  # so many records come from the index of words while one is tested for them
_FAR_MS = 10**16


class _Part(NamedTuple):
    rows: Sql
    where: Sql

    def select(self, columns: str, rest: str = "") -> Sql:
        return joined(" ", f"SELECT {columns} FROM", self.rows, "WHERE", self.where, rest)


class Selection:
    """Good for as long as its connection is."""

    def __init__(
        self, connection: Connection, wanted: Filter, device: int | None, after: Cursor | None = None
    ) -> None:
        self.connection = connection
        self.kinds = [KIND_NUMBERS[kind] for kind in wanted.kinds]
        self.by_kind_alone = device is None and wanted == Filter(kinds=wanted.kinds)
        self._words = None if wanted.text is None else connection.words(wanted.text)
        # The indexes see to the kinds, the device, and the first and last `utc_ms`. The rest are filters.
        self._since_ms, until_ms = thousandths(wanted.since_utc_s), thousandths(wanted.until_utc_s)
        self._first_ms, self._last_ms = -_FAR_MS, _FAR_MS if until_ms is None else until_ms - 1
        conditions, values = time_conditions(replace(wanted, until_utc_s=None))
        self._filters = [Sql(" AND ".join(conditions), values)] if conditions else []
        if wanted.source is not None:
            self._filters.append(Sql(*source_condition("source", wanted.source, wanted.exact_source)))
            if extent := extent_of(connection, wanted.source, device):
                device, self._first_ms = extent.device, extent.first_ms
                self._last_ms = min(self._last_ms, extent.last_ms)
            else:
                self.kinds = []
        if after:
            self._filters.append(Sql("(utc_ms != ? OR seq < ?)", after))
            self._last_ms = min(self._last_ms, after[0])
        self._of_device = "" if device is None else f" AND device = {device:d}"
        self._in_time = connection.records_by("records_by_time" if device is None else "records_by_device")
        # A record that began before this reaches into the window only if it is a lasting one.
        self._brief_ms = self._first_ms
        if self._since_ms is not None:
            self._brief_ms = max(self._first_ms, self._since_ms - BRIEF_MS)

    def newest(self, limit: int) -> list[Cursor]:
        """Looks back in time for the words, until it would be quicker to list the records that hold them."""
        for budget in _budgets() if self._words else ():
            if (edge_ms := self._edge_ms(budget)) is None:
                break
            if len(found := self._newest(limit, self._by_time(edge_ms))) == limit:
                return found
            if self._words_are_within(budget):
                return self._newest(limit, self._by_words(), self._lasting())
        return self._newest(limit, self._by_time(self._brief_ms), self._lasting())

    def select(self, columns: str, rest: str = "") -> Sql:
        """A query for the rows, in no order. It is a union, and `rest` follows each part's conditions."""
        parts = self._by_words() if self._words_are_quicker() else self._by_time(self._brief_ms, apart=False)
        return joined(" UNION ALL ", *(part.select(columns, rest) for part in parts + self._lasting()))

    def is_narrow(self, count: int) -> bool:
        """Whether an index leaves only about `count` rows to look at. It reads no more to find out."""
        if self._words and self.connection.has_fewer(self._words.seqs, count):
            return True
        return self._edge_ms(count) is None

    def test(self) -> Sql:
        """A condition for rows of `records` that were reached in some other way."""
        return self._where(self.kinds, self._first_ms)

    def among(self, seqs: Sequence[int]) -> set[int]:
        """Those of some records that are wanted."""
        rows = self.connection.records_among(Sql(f"SELECT seq FROM records WHERE seq IN {listed(seqs)}"))
        return {seq for (seq,) in self.connection.rows(*_Part(rows, self.test()).select("seq"))}

    def _newest(self, limit: int, *ages: list[_Part]) -> list[Cursor]:
        """The rows of each age are all older than those of the one before."""
        rest = f"ORDER BY utc_ms DESC, seq DESC LIMIT {limit:d}"
        found: list[Cursor] = []
        for parts in ages:
            for part in parts if len(found) < limit else ():
                found += self.connection.rows(*part.select("utc_ms, seq", rest))
        return sorted(found, reverse=True)[:limit]

    def _by_time(self, first_ms: int, *, apart: bool = True) -> list[_Part]:
        """The indexes have each kind in order of time, so a query for that order takes the kinds apart."""
        groups = [[kind] for kind in self.kinds] if apart else [self.kinds]
        return [_Part(self._in_time, self._where(kinds, first_ms)) for kinds in groups]

    def _by_words(self) -> list[_Part]:
        assert self._words
        rows = self.connection.records_among(self._words.seqs)
        return [_Part(rows, self._where(self.kinds, self._brief_ms, test_words=False))]

    def _lasting(self) -> list[_Part]:
        if self._brief_ms == self._first_ms:
            return []
        seqs = (
            f"SELECT seq FROM records WHERE lasts_until_ms >= {self._since_ms}"
            f" AND utc_ms < {self._brief_ms}{self._of_device}"
        )
        return [_Part(self.connection.records_among(Sql(seqs)), self.test())]

    def _words_are_quicker(self) -> bool:
        for budget in _budgets() if self._words else ():
            if self._words_are_within(budget):
                return True
            if self._edge_ms(budget * 4) is None:
                break
        return False

    def _words_are_within(self, budget: int) -> bool:
        assert self._words
        return self.connection.has_fewer(self._words.seqs, budget * _LISTED_PER_TESTED)

    def _edge_ms(self, budget: int) -> int | None:
        """How far back in time the newest `budget` rows of the busiest kind go. None if no kind has more."""
        edges = [
            self.connection.value(
                f"SELECT utc_ms FROM {self._in_time.text} WHERE {self._indexed([kind], self._brief_ms)}"
                f" ORDER BY utc_ms DESC LIMIT 1 OFFSET {budget}"
            )
            for kind in self.kinds
        ]
        return max((edge for edge in edges if edge is not None), default=None)

    def _indexed(self, kinds: list[int], first_ms: int) -> str:
        return f"kind IN {listed(kinds)}{self._of_device} AND utc_ms BETWEEN {first_ms} AND {self._last_ms}"

    def _where(self, kinds: list[int], first_ms: int, *, test_words: bool = True) -> Sql:
        words = [self._words.test] if self._words and test_words else []
        return joined(" AND ", self._indexed(kinds, first_ms), *self._filters, *words)


def _budgets() -> Iterator[int]:
    """Each try may read four times as many rows, so the failed ones together cost less than the last."""
    return (FIRST_BUDGET_ROWS * 4**tries for tries in range(20))
