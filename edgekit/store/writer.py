"""The store's one writer. Callers queue records, and a thread commits them in groups.

So a slow or full SD card never holds up capture, and the card sees few commits.
"""

import errno
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from edgekit.cards import Model, find_model
from edgekit.records import CODE_BYTES, KINDS, FoundObject, Record, make_id, number_of
from edgekit.store.cap import free_bytes
from edgekit.store.clock import Clock
from edgekit.store.config import StorageConfig, data_folder
from edgekit.store.database import (
    FILE_NAME,
    StoreDamagedError,
    StoreError,
    StoreFullError,
    explained,
    open_for_reading,
)
from edgekit.store.keeper import ROW_BYTES, Keeper, Result, Work
from edgekit.store.keys import file_key, name_key
from edgekit.store.notes import WriterLock, WriterNote
from edgekit.store.rows import storable
from edgekit.store.style_model import keep_copy, whole_copy
from edgekit.store.tables import Change, Source
from edgekit.store.watch import Watch

CAPTION_WAIT_S = 0.6
"""A new caption must be durable within 2 s of appearing, and the tracker takes a part of that."""
WAIT_S = 4.0
"""Shots and revisions wait this long for a caption's commit to share."""
SPAN_WAIT_S = (5.0, 300.0)
"""With nothing else to write, a span is saved after as long as the quiet has lasted, within these limits."""
MAX_QUEUED_BYTES = 24 << 20
_TICK_S = 0.1
_RETRY_S, _LONGEST_RETRY_S = 2.0, 3600.0


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Writer:
    """Opens or creates a store. Use it in a `with` block, whose end commits all that is queued.

    `on_stored` gets each revision of a caption, shot or picture once it is durable, and `on_notice` a line
    for the owner, such as "the disk is full". Both are called from the writer's thread.
    `prompt_text` commits a caption's text as soon as a new caption, for alerts, and costs more writes.
    On a disk too full to open the store, or to copy its style model, it waits while `keep_waiting` says so.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        config: StorageConfig | None = None,
        *,
        on_stored: Callable[[Record], None] = lambda record: None,
        on_notice: Callable[[str], None] = _tell,
        clock: Clock | None = None,
        prompt_text: bool = False,
        keep_waiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self.folder, self.clock = data_folder(folder), clock or Clock()
        self._on_stored, self._on_notice = on_stored, on_notice
        self._text_wait_s = CAPTION_WAIT_S if prompt_text else WAIT_S
        self._keep_waiting = keep_waiting
        self.paused: str | None = None
        self._lock: WriterLock | None = None
        with ExitStack() as undo:
            self._lock = lock = self._given_room(self._claim_folder)
            undo.callback(lock.release)
            # A command that takes no configuration must not prune a store whose owner gave it a larger cap.
            self._config = config or StorageConfig(max_mb=lock.previous.max_mb or StorageConfig().max_mb)
            self._post_note()
            self._keeper = self._given_room(lambda: Keeper(self.folder, self._config, self.clock, on_notice))
            undo.pop_all()
        self._last_number = self._keeper.last_number
        self._style_identity: str | None = self._ask("SELECT value FROM facts WHERE name = 'style_model'")
        self._queue: deque[Work] = deque()
        self._queued_bytes = 0
        self._spans: dict[str, float] = {}
        self._due_s = math.inf
        self._last_busy_s = self._last_commit_s = self.clock.monotonic_s()
        self._failure: BaseException | None = None
        self._queue_lock, self._disk_lock = threading.RLock(), threading.RLock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="edgekit-store", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def style_model(self, wanted: str | Path | None, default: str, *, replace: bool = False) -> Model:
        """The model with which to make this store's codes: the one that the store began with.

        A new store takes `wanted`, or else `default`. Another model is refused, except with `replace`,
        which is for re-encoding.
        """
        current = self._style_identity
        if current and wanted is None and not replace and (copy := whole_copy(self.folder, current)):
            return copy
        model = find_model("style", wanted or default)
        if current and model.identity != current and not replace:
            # After an update, a shipped model's name still means the edition that the store began with.
            if wanted == current.rpartition("-")[0] and (copy := whole_copy(self.folder, current)):
                return copy
            with self._disk_lock:
                if self._queue or self._ask("SELECT 1 FROM records WHERE code IS NOT NULL LIMIT 1"):
                    raise StoreError(
                        f"{self.folder}: its codes come from the style model {current}, not {model.identity};"
                        " use that model, another --data folder, or `edgekit reencode`"
                    )
        with self._disk_lock:
            self._given_room(lambda: keep_copy(self.folder, model))
            self._keeper.cap.count_other_files()
            if model.identity != current:
                self._given_room(lambda: self._keeper.set_fact("style_model", model.identity))
        self._style_identity = model.identity
        return model

    def watch_file(
        self, path: str | Path, *, name: str | None = None, recipe: str = "", key: str | None = None
    ) -> Watch | None:
        """Begins on a video or picture file. Returns None if it was run to its end with the same `recipe`.

        Otherwise what an earlier run stored is revised, not repeated. `recipe` stands for the settings that
        change the results, and `key` identifies content that has no lasting file.
        """
        digest = name_key(key) if key else file_key(path)
        source = Source(
            storable(name or str(path)), digest, None if key else os.fsencode(Path(path).resolve())
        )
        with self._disk_lock:
            with self._queue_lock:
                queued = any(done.key == digest for work in self._queue for done in work.finished)
            if queued:
                self.flush()
            earlier = self._keeper.mending(lambda: self._keeper.tables.earlier_run(source, recipe))
        if earlier:  # its records are about to change, so it is not done until this run is
            self.finish_file(source, None)
        return None if earlier is None else Watch(self, source, recipe=recipe, earlier=earlier)

    def watch_live(self, name: str, origin_monotonic_s: float) -> Watch:
        """Begins on a live source, whose times count from `origin_monotonic_s` on the monotonic clock."""
        name = storable(name)
        source = Source(name, name_key(f"live {name}"))
        return Watch(self, source, origin_monotonic_s=origin_monotonic_s)

    def revise(self, record_id: str, *, picture: bytes | None = None, **fields: Any) -> None:
        """Changes `Record` fields: start_s, end_s, box, code, text, unread, score, role, hbop or objects.

        A `code` is taken to come from `style_model`. `picture` is a small JPEG.
        """
        with self._queue_lock:
            self._spans.pop(record_id, None)
            wait_s = self._text_wait_s if fields.get("text") else WAIT_S
            self._enqueue(record_id, Change(self._plain(fields), picture), wait_s)
        self._hold_back()

    def add(
        self,
        source: Source,
        kind: str,
        monotonic_s: float | None,
        *,
        picture: bytes | None = None,
        **fields: Any,
    ) -> str:
        """For `Watch`, as are `extend_span` and `finish_file`."""
        fields = self._plain(fields)
        with self._queue_lock:
            fields.update(kind=kind, utc_s=self.clock.utc_s(), utc_trusted=self.clock.trusted())
            if monotonic_s is not None:
                fields.update(boot_id=self.clock.boot_id, monotonic_s=round(monotonic_s, 3))
                fields["utc_s"] += monotonic_s - self.clock.monotonic_s()
            fields["utc_s"] = round(fields["utc_s"], 3)
            self._last_number += 1
            record_id = make_id(self._keeper.session, self._last_number)
            if self.paused and self._queued_bytes > MAX_QUEUED_BYTES and kind in KINDS:
                if monotonic_s is None:
                    raise StoreFullError(self.paused)  # a file can be run again, and loses nothing
                if not self._queue[-1].lost:
                    self._on_notice(f"{self.folder}: new records are being lost until there is room")
                self._queue[-1].lost += 1
                return record_id
            self._enqueue(
                record_id, Change(fields, picture, source), WAIT_S if kind == "shot" else CAPTION_WAIT_S
            )
        self._hold_back()
        return record_id

    def extend_span(self, span_id: str, end_s: float) -> None:
        with self._queue_lock:
            self._raise_failure()
            self._spans[span_id] = end_s

    def finish_file(self, source: Source, recipe: str | None) -> None:
        with self._queue_lock:
            self._open_work().finished[source] = recipe
            self._due_s = min(self._due_s, self.clock.monotonic_s() + WAIT_S)

    def flush(self) -> None:
        """Commits all that is queued, or raises `StoreFullError` and keeps it queued."""
        with self._disk_lock:
            with self._queue_lock:
                for span_id, end_s in self._spans.items():
                    self._open_work().changes.setdefault(span_id, Change()).fields["end_s"] = end_s
                self._spans.clear()
                if not self._keeper.abandoned_closed:
                    self._open_work()
                waiting = len(self._queue)
                self._due_s = math.inf
            for _ in range(waiting):
                self._commit_oldest()
            self._last_commit_s = self.clock.monotonic_s()

    def step(self) -> bool:
        """One turn of the writer's thread. Returns whether upkeep is waiting."""
        with self._disk_lock:
            now_s = self.clock.monotonic_s()
            quiet_s = min(max(self._last_commit_s - self._last_busy_s, SPAN_WAIT_S[0]), SPAN_WAIT_S[1])
            if self.paused and now_s < self._last_commit_s + _RETRY_S:
                return False
            try:
                if (
                    self.paused
                    or not self._keeper.abandoned_closed
                    or now_s >= self._due_s
                    or (self._spans and now_s >= self._last_commit_s + quiet_s)
                ):
                    self.flush()
                more = not self._queue and self._keeper.tidy(self._last_number)
            except StoreFullError as error:
                self._last_commit_s = now_s
                self._set_paused(str(error))
                return False
            self._set_paused(None)
            return more

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        try:
            self.flush()
            with suppress(StoreFullError):
                while self._keeper.tidy(self._last_number, closing=True):
                    pass
            self._raise_failure()
        except StoreFullError as error:
            count = sum(
                work.lost + sum(bool(c.source) for c in work.changes.values()) for work in self._queue
            )
            raise StoreFullError(f"{error}; {count} records were not stored") from error
        finally:
            self._keeper.close()
            assert self._lock
            self._lock.release()

    def _claim_folder(self) -> WriterLock:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(StoreDamagedError, StoreFullError), explained(self.folder / FILE_NAME):
            open_for_reading(self.folder / FILE_NAME).close()  # refuses a newer store before any file is made
        return WriterLock(self.folder)

    def _given_room(self, action: Callable[[], Result]) -> Result:
        """Runs a step of opening, and repeats it for as long as the disk is too full for it."""
        while True:
            enough_bytes = free_bytes(self.folder) + (1 << 20)
            try:
                result = action()
            except StoreFullError as error:
                reason = str(error)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                reason = f"{self.folder}: the disk is full; free some space"
            else:
                self._set_paused(None)
                return result
            # A try may be a whole salvage, which would fill the disk anew each time.
            for tick in range(round(_LONGEST_RETRY_S / _TICK_S)):
                if tick * _TICK_S >= _RETRY_S and free_bytes(self.folder) >= enough_bytes:
                    break
                if not self._keep_waiting():
                    raise StoreFullError(reason)
                self._set_paused(reason)
                time.sleep(_TICK_S)

    def _work(self) -> None:
        try:
            while not self._closing.wait(0.001 if self.step() else _TICK_S):
                pass
        except BaseException as error:
            self._failure = error

    def _commit_oldest(self) -> None:
        with self._queue_lock:
            work = self._queue.popleft()
        try:
            stored = self._keeper.commit(work)
        except BaseException:
            with self._queue_lock:
                self._queue.appendleft(work)
            raise
        with self._queue_lock:
            self._queued_bytes -= work.size_bytes
        for record in stored:
            if record.kind in KINDS:
                self._on_stored(record)

    def _enqueue(self, record_id: str, change: Change, wait_s: float) -> None:
        self._raise_failure()
        if self.paused and self._queued_bytes > MAX_QUEUED_BYTES:
            queued = any(record_id in work.changes for work in self._queue)
            if not change.source and not queued and self._is_lost(record_id):
                return
        if self.paused and self._queued_bytes > MAX_QUEUED_BYTES // 4:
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
        self._queued_bytes += size_bytes
        self._last_busy_s = self.clock.monotonic_s()
        self._due_s = min(self._due_s, self._last_busy_s + wait_s)

    def _is_lost(self, record_id: str) -> bool:
        return number_of(record_id) > self._last_number - sum(work.lost for work in self._queue)

    def _open_work(self) -> Work:
        if not self._queue or self._queue[-1].size_bytes > self._keeper.cap.transaction_bytes:
            self._queue.append(Work())
        return self._queue[-1]

    def _hold_back(self) -> None:
        """Makes a caller that outruns the disk do the writing itself."""
        if not self.paused and self._queued_bytes > MAX_QUEUED_BYTES // 4:
            self._due_s = 0
            self.step()

    def _plain(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields as they will read back: numpy's numbers become Python's, and times are rounded."""
        plain = {name: None if value is None else _PLAIN[name](value) for name, value in fields.items()}
        if code := plain.get("code"):
            if len(code) != CODE_BYTES or not self._style_identity:
                raise ValueError(f"a code has {CODE_BYTES} bytes, and comes from the model of `style_model`")
            plain["model"] = self._style_identity
        return plain

    def _ask(self, sql: str) -> Any:
        return self._keeper.mending(lambda: self._keeper.tables.value(sql))

    def _set_paused(self, reason: str | None) -> None:
        if reason != self.paused:
            self.paused = reason
            self._post_note()
            self._on_notice(f"writes are paused: {reason}" if reason else f"{self.folder}: writing again")

    def _post_note(self) -> None:
        with suppress(OSError):  # a copy-on-write file system has no room even for this
            if self._lock:
                self._lock.post(WriterNote(os.getpid(), self._config.max_mb, self.paused))

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure


def _rounded(value: float) -> float:
    return round(float(value) * 1000) / 1000


def _box(box: Any) -> tuple[int, int, int, int]:
    x, y, width, height = map(int, box)
    return x, y, width, height


_PLAIN: dict[str, Callable[[Any], Any]] = {
    "start_s": _rounded,
    "end_s": _rounded,
    "score": _rounded,
    "box": _box,
    "code": bytes,
    "hbop": bytes,
    "text": storable,
    "role": str,
    "unread": bool,
    "objects": lambda found: tuple(FoundObject(o.label, _box(o.box), _rounded(o.score)) for o in found),
}
