"""What waits in memory for the store's writer, and when it is due. Nothing here touches the disk."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from edgekit.records import number_of
from edgekit.store.clock import Clock
from edgekit.store.tables import Change, Source

MAX_QUEUED_BYTES = 24 << 20
ROW_BYTES = 500
"""A generous guess at what a record takes, with its index entries and without its picture."""
SPAN_WAIT_S = (5.0, 300.0)
"""With nothing else to write, a span is saved after as long as the quiet has lasted, within these limits."""


@dataclass
class Work:
    """What one transaction writes."""

    changes: dict[str, Change] = field(default_factory=dict)
    finished: dict[Source, str | None] = field(default_factory=dict)
    lost: int = 0
    size_bytes: int = 0


class Backlog:
    """Any thread may add to it, and one at a time takes from it. Hold `lock` to make several calls one step.

    Capture waits for `lock`, so nothing may wait for the disk, or for the disk's lock, while holding it.
    """

    def __init__(self, clock: Clock, last_number: int, transaction_bytes: int) -> None:
        self._clock, self._transaction_bytes = clock, transaction_bytes
        self.lock = threading.RLock()
        self.last_number = last_number
        self._queue: deque[Work] = deque()
        self._size_bytes = 0
        self._spans: dict[str, float] = {}
        self._due_s = math.inf
        self._last_busy_s = clock.monotonic_s()

    def is_empty(self) -> bool:
        """Spans apart, which a live source is for ever extending."""
        return not self._queue

    def is_long(self) -> bool:
        return self._size_bytes > MAX_QUEUED_BYTES // 4

    def is_full(self) -> bool:
        return self._size_bytes > MAX_QUEUED_BYTES

    def is_due(self, now_s: float, last_commit_s: float) -> bool:
        quiet_s = min(max(last_commit_s - self._last_busy_s, SPAN_WAIT_S[0]), SPAN_WAIT_S[1])
        return now_s >= self._due_s or (bool(self._spans) and now_s >= last_commit_s + quiet_s)

    def due_within(self, wait_s: float) -> None:
        with self.lock:
            self._due_s = min(self._due_s, self._clock.monotonic_s() + wait_s)

    def next_number(self) -> int:
        with self.lock:
            self.last_number += 1
            return self.last_number

    def put(self, record_id: str, change: Change, wait_s: float, *, paused: bool) -> None:
        """Queues a new record or a revision, which takes the place of what `extend_span` said of it."""
        with self.lock:
            self._spans.pop(record_id, None)
            if paused and self.is_full() and not change.source and self._is_lost(record_id):
                return
            if paused and self.is_long():
                change.picture = None  # leaves the room to ten times as many descriptors
            work = self._open_work()
            size_bytes = len(change.picture or b"")
            if earlier := work.changes.get(record_id):
                earlier.fields.update(change.fields)
                earlier.picture = change.picture or earlier.picture
            else:
                work.changes[record_id] = change
                size_bytes += ROW_BYTES
            work.size_bytes += size_bytes
            self._size_bytes += size_bytes
            self._last_busy_s = self._clock.monotonic_s()
            self.due_within(wait_s)

    def count_lost(self) -> bool:
        """Counts a record that a full backlog had no room for. Returns whether it begins a run of them."""
        with self.lock:
            self._queue[-1].lost += 1
            return self._queue[-1].lost == 1

    def extend_span(self, span_id: str, end_s: float) -> None:
        with self.lock:
            self._spans[span_id] = end_s

    def finish_file(self, source: Source, recipe: str | None, wait_s: float) -> None:
        with self.lock:
            self._open_work().finished[source] = recipe
            self.due_within(wait_s)

    def holds_finish_of(self, source: Source) -> bool:
        with self.lock:
            return any(done.key == source.key for work in self._queue for done in work.finished)

    def unstored_records(self) -> int:
        """The new records that are waiting, and those that were lost."""
        with self.lock:
            waiting = sum(bool(change.source) for work in self._queue for change in work.changes.values())
            return waiting + sum(work.lost for work in self._queue)

    def begin_flush(self, *, even_if_empty: bool) -> int:
        """Queues the spans' ends. Returns how many times to call `take_oldest`."""
        with self.lock:
            for span_id, end_s in self._spans.items():
                self._open_work().changes.setdefault(span_id, Change()).fields["end_s"] = end_s
            self._spans.clear()
            if even_if_empty:
                self._open_work()
            self._due_s = math.inf
            return len(self._queue)

    @contextmanager
    def take_oldest(self) -> Iterator[Work]:
        """The block runs without the lock. If it raises, the work goes back to the front."""
        with self.lock:
            work = self._queue.popleft()
        try:
            yield work
        except BaseException:
            with self.lock:
                self._queue.appendleft(work)
            raise
        with self.lock:
            self._size_bytes -= work.size_bytes

    def _is_lost(self, record_id: str) -> bool:
        if any(record_id in work.changes for work in self._queue):
            return False
        return number_of(record_id) > self.last_number - sum(work.lost for work in self._queue)

    def _open_work(self) -> Work:
        if not self._queue or self._queue[-1].size_bytes > self._transaction_bytes:
            self._queue.append(Work())
        return self._queue[-1]
