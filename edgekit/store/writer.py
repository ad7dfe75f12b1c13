"""The store's one writer. Callers queue records, and a thread commits them in groups.

So a slow or full SD card never holds up capture, and the card sees few commits.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from edgekit.cards import Model
from edgekit.records import KINDS, Record, make_id
from edgekit.store.backlog import Backlog
from edgekit.store.claim import RETRY_S, Claim
from edgekit.store.clock import Clock
from edgekit.store.config import StorageConfig, data_folder
from edgekit.store.database import StoreFullError
from edgekit.store.fields import plain_fields
from edgekit.store.keeper import Keeper
from edgekit.store.keys import file_key, name_key
from edgekit.store.rows import storable
from edgekit.store.style_model import choose_model, keep_copy
from edgekit.store.tables import Change, Source
from edgekit.store.watch import Watch

CAPTION_WAIT_S = 0.6
"""A new caption must be durable within 2 s of appearing, and the tracker takes a part of that."""
WAIT_S = 4.0
"""Shots and revisions wait this long for a caption's commit to share."""
_TICK_S = 0.1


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
        with ExitStack() as undo:
            self._claim = claim = Claim(self.folder, config, on_notice, keep_waiting)
            undo.callback(claim.release)
            self._keeper = claim.given_room(lambda: Keeper(self.folder, claim.config, self.clock, on_notice))
            undo.pop_all()
        self._style_identity: str | None = self._ask("SELECT value FROM facts WHERE name = 'style_model'")
        self._backlog = Backlog(self.clock, self._keeper.last_number, self._keeper.cap.transaction_bytes)
        self._last_commit_s = self.clock.monotonic_s()
        self._failure: BaseException | None = None
        # Guards the keeper and the claim. It is taken before the backlog's lock, never inside it.
        self._disk_lock = threading.RLock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="edgekit-store", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def paused(self) -> str | None:
        """Why writes are paused."""
        return self._claim.paused

    def style_model(self, wanted: str | Path | None = None, *, replace: bool = False) -> Model:
        """The model with which to make this store's codes: the one that the store began with.

        A new store takes `wanted`, or else the default one. Another model is refused, except with `replace`,
        which is for re-encoding.
        """
        with self._disk_lock:
            current = self._style_identity
            model, settled = choose_model(self.folder, None if replace else current, wanted, self._has_codes)
            if not settled:
                self._claim.given_room(lambda: keep_copy(self.folder, model))
                self._keeper.cap.count_other_files()
                if model.identity != current:
                    self._claim.given_room(lambda: self._keeper.set_fact("style_model", model.identity))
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
            if self._backlog.holds_finish_of(source):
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
        wait_s = self._text_wait_s if fields.get("text") else WAIT_S
        self._enqueue(record_id, Change(plain_fields(fields, self._style_identity), picture), wait_s)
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
        fields = plain_fields(fields, self._style_identity)
        with self._backlog.lock:  # records are dated and queued in the order of their numbers
            fields.update(kind=kind, utc_s=self.clock.utc_s(), utc_trusted=self.clock.trusted())
            if monotonic_s is not None:
                fields.update(boot_id=self.clock.boot_id, monotonic_s=round(monotonic_s, 3))
                fields["utc_s"] += monotonic_s - self.clock.monotonic_s()
            fields["utc_s"] = round(fields["utc_s"], 3)
            record_id = make_id(self._keeper.session, self._backlog.next_number())
            if (paused := self.paused) and self._backlog.is_full() and kind in KINDS:
                if monotonic_s is None:
                    raise StoreFullError(paused)  # a file can be run again, and loses nothing
                if self._backlog.count_lost():
                    self._on_notice(f"{self.folder}: new records are being lost until there is room")
                return record_id
            wait_s = WAIT_S if kind == "shot" else CAPTION_WAIT_S
            self._enqueue(record_id, Change(fields, picture, source), wait_s)
        self._hold_back()
        return record_id

    def extend_span(self, span_id: str, end_s: float) -> None:
        self._raise_failure()
        self._backlog.extend_span(span_id, end_s)

    def finish_file(self, source: Source, recipe: str | None) -> None:
        self._backlog.finish_file(source, recipe, WAIT_S)

    def flush(self) -> None:
        """Commits all that is queued, or raises `StoreFullError` and keeps it queued."""
        with self._disk_lock:
            for _ in range(self._backlog.begin_flush(even_if_empty=not self._keeper.abandoned_closed)):
                with self._backlog.take_oldest() as work:
                    stored = self._keeper.commit(work)
                for record in stored:
                    if record.kind in KINDS:
                        self._on_stored(record)
            self._last_commit_s = self.clock.monotonic_s()

    def step(self) -> bool:
        """One turn of the writer's thread. Returns whether upkeep is waiting."""
        with self._disk_lock:
            now_s = self.clock.monotonic_s()
            if self.paused and now_s < self._last_commit_s + RETRY_S:
                return False
            try:
                due = self._backlog.is_due(now_s, self._last_commit_s)
                if due or self.paused or not self._keeper.abandoned_closed:
                    self.flush()
                more = self._backlog.is_empty() and self._keeper.tidy(self._backlog.last_number)
            except StoreFullError as error:
                self._last_commit_s = now_s
                self._claim.set_paused(str(error))
                return False
            self._claim.set_paused(None)
            return more

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        try:
            self.flush()
            with suppress(StoreFullError):
                while self._keeper.tidy(self._backlog.last_number, closing=True):
                    pass
            self._raise_failure()
        except StoreFullError as error:
            count = self._backlog.unstored_records()
            raise StoreFullError(f"{error}; {count} records were not stored") from error
        finally:
            self._keeper.close()
            self._claim.release()

    def _work(self) -> None:
        try:
            while not self._closing.wait(0.001 if self.step() else _TICK_S):
                pass
        except BaseException as error:
            self._failure = error

    def _enqueue(self, record_id: str, change: Change, wait_s: float) -> None:
        self._raise_failure()
        self._backlog.put(record_id, change, wait_s, paused=bool(self.paused))

    def _hold_back(self) -> None:
        """Makes a caller that outruns the disk do the writing itself."""
        if not self.paused and self._backlog.is_long():
            self._backlog.due_within(0)
            self.step()

    def _has_codes(self) -> bool:
        """Whatever is queued may hold one."""
        sql = "SELECT 1 FROM records WHERE code IS NOT NULL LIMIT 1"
        return not self._backlog.is_empty() or bool(self._ask(sql))

    def _ask(self, sql: str) -> Any:
        return self._keeper.mending(lambda: self._keeper.tables.value(sql))

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure
