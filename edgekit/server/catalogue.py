"""What viewers can ask of some records, whether a fleet sent them or they lie in a device's own store."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from edgekit.errors import InputError
from edgekit.records import Filter, Record, format_utc
from edgekit.server.database import Likeness
from edgekit.server.selection import Cursor

_EXPORT_PAGE_RECORDS = 2000


class NotFoundError(InputError):
    """No such record, picture or device."""


class Query(NamedTuple):
    wanted: Filter = Filter()
    device: str | None = None


class Entry(NamedTuple):
    device: str
    record: Record
    has_picture: bool
    distance: float | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {"device": self.device, **self.record.to_json(), "has_picture": self.has_picture}
        return fields if self.distance is None else fields | {"distance": round(self.distance, 3)}


class Tally(NamedTuple):
    device: str
    kind: str
    records: int


class Device(NamedTuple):
    name: str
    state: str
    """online, silent (three heartbeats are missing), new (never heard from), revoked or stopped."""
    seen_utc_s: float | None
    health: dict[str, Any] | None
    refused: int = 0

    def to_json(self) -> dict[str, Any]:
        seen = self.seen_utc_s and format_utc(self.seen_utc_s)
        return {
            "name": self.name,
            "state": self.state,
            "seen": seen,
            "health": self.health,
            "refused": self.refused,
        }


class Catalogue(ABC):
    """Threads may share it."""

    @abstractmethod
    def keys(self, query: Query, limit: int, after: Cursor | None = None) -> list[Cursor]:
        """The places of the wanted records, newest first. The second half of each is a key for `entries`."""

    @abstractmethod
    def entries(self, keys: list[int]) -> dict[int, Entry]: ...

    @abstractmethod
    def key_of(self, record_id: str, device: str | None) -> int | None: ...

    @abstractmethod
    def picture(self, key: int) -> bytes | None: ...

    @abstractmethod
    def nearest_keys(self, likeness: Likeness, query: Query) -> list[tuple[int, float]]: ...

    @abstractmethod
    def grouped(self, columns: str, query: Query) -> list[Any]:
        """Aggregates, grouped by the first of `columns`, over the wanted records."""

    @abstractmethod
    def tallies(self) -> list[Tally]: ...

    @abstractmethod
    def coded_by_model(self) -> dict[str, int]:
        """How many codes each style model made."""

    @abstractmethod
    def devices(self) -> list[Device]: ...

    def counts_by_kind(self) -> Counter[str]:
        counts = Counter[str]()
        for tally in self.tallies():
            counts[tally.kind] += tally.records
        return counts

    def page(
        self, query: Query, limit: int, after: Cursor | None = None
    ) -> tuple[list[Entry], Cursor | None]:
        """Some records, newest first, and where the next page begins if there is one."""
        keys = self.keys(query, limit + 1, after)
        return self._in_order(keys[:limit]), keys[limit - 1] if len(keys) > limit else None

    def every(self, query: Query) -> Iterator[list[Entry]]:
        """All that are wanted, a page at a time."""
        after = None
        # Keys come in far larger pages, since each page of a text search may have to sort all its matches.
        while keys := self.keys(query, 100 * _EXPORT_PAGE_RECORDS, after):
            for start in range(0, len(keys), _EXPORT_PAGE_RECORDS):
                yield self._in_order(keys[start : start + _EXPORT_PAGE_RECORDS])
            after = keys[-1]

    def find(self, record_id: str, device: str | None = None) -> tuple[int, Entry]:
        key = self.key_of(record_id, device)
        if key is None or not (entry := self.entries([key]).get(key)):
            raise NotFoundError(f"{record_id}: no such record")
        return key, entry

    def nearest(self, likeness: Likeness, query: Query, skip: int = 0) -> list[Entry]:
        distances = dict(self.nearest_keys(likeness, query)[skip:])
        entries = self.entries(list(distances))
        return [entries[key]._replace(distance=far) for key, far in distances.items() if key in entries]

    def _in_order(self, places: list[Cursor]) -> list[Entry]:
        entries = self.entries([key for _, key in places])
        return [entries[key] for _, key in places if key in entries]
