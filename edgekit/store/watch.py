"""One source being watched: gives its records their times, and keeps its spans."""

from bisect import bisect_left
from typing import TYPE_CHECKING, Any

from edgekit.records import Record
from edgekit.store.tables import Source

if TYPE_CHECKING:
    from edgekit.store.writer import Writer

_SAME_START_S = 0.2


class Watch:
    """Made by `Writer.watch_file` or `Writer.watch_live`. Its methods only queue work for the writer."""

    def __init__(
        self,
        writer: "Writer",
        source: Source,
        *,
        origin_monotonic_s: float | None = None,
        recipe: str = "",
        earlier: list[Record] | None = None,
    ) -> None:
        self._writer, self._source, self._recipe = writer, source, recipe
        self._origin_monotonic_s = origin_monotonic_s
        self._earlier = sorted(earlier or [], key=lambda record: record.start_s)
        self._span_id: str | None = None
        self._in_outage = False
        self._watched_s = 0.0
        self._open_ids: set[str] = set()
        self._twins: list[Record] = []

    def add(self, kind: str, start_s: float = 0.0, **fields: Any) -> str:
        """Begins a record and returns its id. `fields` are those of `Writer.revise`."""
        if kind == "picture":
            fields.setdefault("end_s", start_s)
        else:
            self.advance(start_s)
        record_id = self._begin(kind, start_s, fields)
        if fields.get("end_s") is None:
            self._open_ids.add(record_id)
        return record_id

    def revise(self, record_id: str, **fields: Any) -> None:
        if fields.get("end_s") is not None:
            self._open_ids.discard(record_id)
        self._writer.revise(record_id, **fields)

    def advance(self, time_s: float) -> None:
        """Says that the source has been watched up to `time_s`. Cheap enough for every frame."""
        if self._in_outage or self._span_id is None:
            self._end_span(time_s)
            self._in_outage = False
            self._span_id = self._begin("watched", time_s, {"end_s": time_s})
        self._watched_s = max(self._watched_s, float(time_s))
        self._writer.extend_span(self._span_id, self._watched_s)

    def outage(self, cause: str) -> None:
        """Says that the source is lost, from the last `advance` until the next. Closes what is open."""
        if not self._in_outage:
            self._close_open()
            self._end_span(self._watched_s)
            self._in_outage = True
            self._span_id = self._begin("outage", self._watched_s, {"text": cause})

    def finish(self, *, complete: bool) -> None:
        """Closes what is open. `complete` marks a file as done, so that running it again does nothing."""
        self._close_open()
        if self._origin_monotonic_s is not None:
            self._end_span(max(self._watched_s, self._writer.clock.monotonic_s() - self._origin_monotonic_s))
        else:
            self._end_span(self._watched_s)
            if complete:
                self._writer.finish_file(self._source, self._recipe)
                return
            for twin in self._twins:  # an earlier run got further, and saw where these really end
                if twin.end_s is not None and twin.end_s > self._watched_s:
                    self._writer.revise(twin.id, end_s=twin.end_s)

    def _close_open(self) -> None:
        for record_id in list(self._open_ids):
            self.revise(record_id, end_s=self._watched_s)

    def _end_span(self, now_s: float) -> None:
        if self._span_id:
            self._writer.revise(self._span_id, end_s=now_s if self._in_outage else self._watched_s)
            self._span_id = None

    def _begin(self, kind: str, start_s: float, fields: dict[str, Any]) -> str:
        if twin := self._take_twin(kind, start_s, fields.get("box")):
            self._twins.append(twin)
            known = {name: value for name, value in fields.items() if value is not None}
            self._writer.revise(twin.id, start_s=start_s, **known)
            return twin.id
        monotonic_s = None if self._origin_monotonic_s is None else self._origin_monotonic_s + float(start_s)
        return self._writer.add(self._source, kind, monotonic_s, start_s=start_s, **fields)

    def _take_twin(self, kind: str, start_s: float, box: Any) -> Record | None:
        """The record that an earlier run over this file made of the same thing."""
        if not self._earlier:
            return None
        from edgekit.boxes import ious

        first, last = (
            bisect_left(self._earlier, start_s + side * _SAME_START_S, key=lambda record: record.start_s)
            for side in (-1, 1)
        )
        twins = [
            (abs(record.start_s - start_s), index)
            for index, record in enumerate(self._earlier[first:last], first)
            if record.kind == kind
            and (box is None or not record.box or ious([box], [record.box])[0, 0] > 0.5)
        ]
        return self._earlier.pop(min(twins)[1]) if twins else None
