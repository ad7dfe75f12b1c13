"""Sends a store's changes in order. It only reads the store, so it works beside a running writer.

The server keeps the checkpoints, in the same transactions as the records. So after any failure, on either
side, the device asks where to go on, and the answer is true of whatever the server holds by then.
"""

import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from edgekit.records import KIND_NUMBERS, KINDS, make_id, split_id
from edgekit.store import Store, data_folder
from edgekit.store.notes import SYNC_NAME, Checkpoint, SyncNote, read_note, write_sync_note
from edgekit.store.rows import SELECT_RECORDS
from edgekit.store.status import backlog_of
from edgekit.sync import wire
from edgekit.sync.config import SyncConfig
from edgekit.sync.health import health_of
from edgekit.sync.link import Link, PassingError, SyncError, UnknownBaseError

BATCH_ROWS = 5000
BATCH_BYTES = 450_000  # with one more row, still under the 1 MiB that proxies allow by default
_LEAST_BATCH_BYTES = 8000
_SESSIONS_OFFERED = 100
_LONGEST_WAIT_S = 300.0
_NOTE_AGE_S = 600.0
_LISTED_KINDS = {KIND_NUMBERS[kind] for kind in KINDS}


def back_off_s(failures: int, error: Exception) -> float:
    """Jittered, so that a fleet does not return to its server all at once."""
    longest_s = min(_LONGEST_WAIT_S, 0.25 * 2 ** min(failures, 20))
    asked_s = error.wait_s if isinstance(error, PassingError) else 0.0
    return asked_s + random.uniform(longest_s / 4, longest_s)


class Sender:
    """For one thread. `frame_rate` supplies the figure for heartbeats."""

    def __init__(
        self,
        folder: str | Path | None,
        config: SyncConfig,
        *,
        frame_rate: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.folder, self.link = data_folder(folder), Link(config)
        self._config, self._frame_rate = config, frame_rate
        self._note = read_note(self.folder / SYNC_NAME, SyncNote)
        self._resumed = False
        self._checkpoint: Checkpoint | None = None
        self._to_retry: list[str] | None = None
        self._batch_bytes = BATCH_BYTES
        self._heartbeat_due_s, self._was_behind, self._told_rate = 0.0, False, False
        self.refused: dict[str, str] = {}
        self.acknowledged = 0
        """How many revisions of captions, shots and pictures the server has taken from this sender."""

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def backlog(self) -> int:
        with Store(self.folder) as store:
            return backlog_of(store, self._note.checkpoint)

    def send_backlog(
        self, patience_s: float = 30.0, on_progress: Callable[[float], None] = lambda acknowledged: None
    ) -> None:
        """Sends until nothing is left. Gives up after `patience_s` of nothing but failures."""
        failures, deadline_s = 0, 0.0
        while True:
            try:
                if not self.step():
                    return
            except PassingError as error:
                deadline_s = deadline_s if failures else time.monotonic() + patience_s
                failures += 1
                if (left_s := deadline_s - time.monotonic()) <= 0:
                    raise
                time.sleep(min(left_s, back_off_s(failures, error)))
            else:
                failures = 0
                on_progress(self.acknowledged)

    def step(self) -> bool:
        """Sends one batch, if there is anything to say. Returns whether more is waiting."""
        try:
            # Opened anew each time, since a salvage or a restore puts another file in its place.
            with Store(self.folder) as store:
                try:
                    return self._send(store)
                except UnknownBaseError:
                    self._resumed = False
                    return self._send(store)
        except SyncError as error:
            self._resumed = False
            # A link that is slow or keeps breaking may still carry smaller batches.
            self._batch_bytes = max(_LEAST_BATCH_BYTES, self._batch_bytes // 2)
            self._save_note(error=str(error))
            raise

    def _send(self, store: Store) -> bool:
        if not self._resumed or (self._checkpoint and not store.descends_from(self._checkpoint)):
            self._resume(store)
        with store.snapshot():
            batch, rows, more = self._next_batch(store)
        if not rows and not batch.health:
            return more
        receipt = self.link.exchange(wire.BATCH_PATH, batch)
        if receipt.checkpoint != batch.reached:
            raise PassingError(f"{self.link.server}: the receipt is for another batch")
        if batch.health:
            self._heartbeat_due_s = time.monotonic() + self._config.heartbeat_s
            self._was_behind = more
            self._told_rate |= bool(self._frame_rate())
        if self._to_retry:
            del self._to_retry[: len(rows)]
        for row in rows if self.refused else ():
            self.refused.pop(make_id(*row[:2]), None)
        self.refused.update(receipt.refused)
        self.acknowledged += sum(row[6] in _LISTED_KINDS for row in rows) - len(receipt.refused)
        self._checkpoint = batch.reached
        self._batch_bytes = min(BATCH_BYTES, self._batch_bytes * 5 // 4)
        self._save_progress(answered_utc_s=time.time())
        return more

    def _resume(self, store: Store) -> None:
        sessions = store.query(
            "SELECT session, last_change FROM sessions ORDER BY session = ? DESC, last_change DESC LIMIT ?",
            [self._note.checkpoint.session if self._note.checkpoint else 0, _SESSIONS_OFFERED],
        )
        receipt = self.link.exchange(wire.RESUME_PATH, wire.Resume(sessions, self._config.pictures))
        usable = receipt.checkpoint and store.descends_from(receipt.checkpoint)
        self._checkpoint = receipt.checkpoint if usable else None
        # The others belong to a clone, or to the card before it was flashed anew.
        self.refused = {name: reason for name, reason in receipt.refused.items() if _row_of(store, name)}
        # Offered once more by each sender, in case the server has been updated.
        self._to_retry = list(self.refused) if self._to_retry is None else []
        self._resumed = True
        self._save_progress()  # at once: the cap must not prune what a restored server has lost

    def _next_batch(self, store: Store) -> tuple[wire.Batch, list[Any], bool]:
        base = self._checkpoint
        if base and not store.descends_from(base):
            raise PassingError(f"{self.folder}: the store was replaced during sync")
        sent, settled = (base.sent, base.settled) if base else (0, 0)
        session, head = store.head()
        self._to_retry = [name for name in self._to_retry or () if _row_of(store, name)]
        if self._to_retry:
            rows, encoded = self._fitting(store, (_row_of(store, name) for name in self._to_retry), 0)
            more = True
        else:
            limit = min(BATCH_ROWS, self._batch_bytes // 150)
            changed = store.query(f"{SELECT_RECORDS} WHERE change > ? ORDER BY change LIMIT ?", [sent, limit])
            rows, encoded = self._fitting(store, changed, settled)
            more = len(rows) < len(changed) or len(changed) == limit
            sent, settled = (rows[-1][-1], settled) if more else (head, head)
        reached = Checkpoint(session, head, sent, settled, self._config.pictures)
        health = None
        frame_rate = self._frame_rate()
        # A backlog that is cleared, or a first frame rate, is news that should not wait.
        news = (self._was_behind and not more) or (bool(frame_rate) and not self._told_rate)
        if news or time.monotonic() >= self._heartbeat_due_s:
            backlog = backlog_of(store, reached) + len(self.refused)
            health = health_of(store, backlog, frame_rate, self._config.heartbeat_s)
        return wire.Batch(base, reached, encoded, health), rows, more

    def _fitting(
        self, store: Store, rows: Iterable[Any], settled: int
    ) -> tuple[list[Any], list[msgspec.Raw]]:
        """As many of the rows as fit a batch, and their encodings."""
        taken, encoded, size_bytes = [], [], 0
        for row in rows:
            picture = None
            if self._config.pictures:
                since = 0 if self.refused and make_id(*row[:2]) in self.refused else settled
                sql = "SELECT jpeg FROM pictures WHERE number = ? AND change > ?"
                picture = store.value(sql, [row[1], since])
            fit = isinstance(picture, bytes) and wire.is_fit_picture(picture)
            taken.append(row)
            encoded.append(wire.encode_row((*row[:-1], picture if fit else None)))
            size_bytes += len(encoded[-1])
            if size_bytes >= self._batch_bytes or len(taken) == BATCH_ROWS:
                break
        return taken, encoded

    def _save_progress(self, answered_utc_s: float | None = None) -> None:
        changes: dict[str, Any] = {"checkpoint": self._checkpoint, "refused": dict(self.refused)}
        if answered_utc_s:
            changes["error"] = None
            # A heartbeat alone is not worth a write to the SD card each time.
            stale = abs(answered_utc_s - (self._note.last_success_utc_s or 0)) > _NOTE_AGE_S
            if stale or replace(self._note, **changes) != self._note:
                changes["last_success_utc_s"] = answered_utc_s
        self._save_note(**changes)

    def _save_note(self, **changes: Any) -> None:
        note = replace(self._note, server=self.link.server, **changes)
        if note != self._note:
            self._note = note
            with suppress(OSError):  # sync must go on with a full disk
                write_sync_note(self.folder, note)


def _row_of(store: Store, record_id: str) -> Any:
    rows = store.query(f"{SELECT_RECORDS} WHERE session = ? AND number = ?", split_id(record_id) or (0, 0))
    return rows[0] if rows else None
