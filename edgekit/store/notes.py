"""Small files beside the database, through which the writer, sync and `status` learn of one another.

None of them is needed to read the records, and a missing or torn one reads as its defaults.
"""

import fcntl
import os
import sqlite3
import time
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from edgekit.store.database import StoreError

LOCK_NAME = "writer.lock"
SYNC_NAME = "sync.json"
CHECK_NAME = "check-wanted"
_LOCK_BYTES = 2048

Note = TypeVar("Note")
Int63 = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class WriterNote(msgspec.Struct, frozen=True):
    pid: int = 0
    max_mb: int | None = None
    paused: str | None = None
    """Why writes are paused."""


class Checkpoint(msgspec.Struct, frozen=True, array_like=True):
    """A server's word that, of the store as it was at change `head`, it has every change up to `sent`.

    Only a store whose own history passes through `head` in `session` may rely on it. A clone or a restored
    backup forks that history, and so falls back on an earlier checkpoint.
    """

    session: Int63
    head: Int63
    sent: Int63
    settled: Int63
    """The last change at which nothing was left to send. Pictures up to it need not go again."""
    pictures: bool

    def is_in_history_of(self, store: sqlite3.Connection) -> bool:
        sql = "SELECT 1 FROM sessions WHERE session = ? AND last_change >= ?"
        return bool(store.execute(sql, (self.session, self.head)).fetchall())


class SyncNote(msgspec.Struct, frozen=True):
    server: str | None = None
    checkpoint: Checkpoint | None = None
    refused: dict[str, str] = {}
    """The server's reason for each record that it would not take."""
    last_success_utc_s: float | None = None
    error: str | None = None


def read_note(path: Path, kind: type[Note]) -> Note:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return kind()


def write_sync_note(folder: Path, note: SyncNote) -> None:
    # In place, so that it works on a full disk, and keeps its owner when root runs `sync`.
    descriptor = os.open(folder / SYNC_NAME, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        content = msgspec.json.encode(note).ljust(os.fstat(descriptor).st_size)
        os.pwrite(descriptor, content, 0)
    finally:
        os.close(descriptor)


class WriterLock:
    """Admits one writer to a folder. The kernel lets go when the process dies, however it dies."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o666)
        for _ in range(10):  # `writer_is_running` holds the lock for an instant
            if _try_lock(self._descriptor, fcntl.LOCK_EX):
                self.previous = read_note(folder / LOCK_NAME, WriterNote)
                return
            time.sleep(0.02)
        os.close(self._descriptor)
        raise StoreError(
            f"{folder}: another edgekit (process {read_note(folder / LOCK_NAME, WriterNote).pid})"
            " is writing to this store; stop it, or choose another folder with --data"
        )

    def post(self, note: WriterNote) -> None:
        """Always the same length, so that saying "the disk is full" needs no space."""
        os.pwrite(self._descriptor, msgspec.json.encode(note).ljust(_LOCK_BYTES), 0)

    def release(self) -> None:
        os.close(self._descriptor)


def writer_is_running(folder: Path) -> bool:
    try:
        with (folder / LOCK_NAME).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
