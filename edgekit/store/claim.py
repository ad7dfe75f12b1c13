"""A writer's hold on its folder: the lock, the note that says why it is paused, and the wait for room."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from edgekit.store.cap import disk_is_full, free_bytes
from edgekit.store.config import StorageConfig
from edgekit.store.database import FILE_NAME, StoreDamagedError, StoreFullError, explained, open_for_reading
from edgekit.store.notes import WriterLock, WriterNote

RETRY_S = 2.0
"""A paused writer waits at least this long between tries."""
_LONGEST_RETRY_S = 3600.0
_POLL_S = 0.1

Result = TypeVar("Result")


class Claim:
    """Makes the folder if need be, and holds it until `release`. One thread at a time calls it."""

    def __init__(
        self,
        folder: Path,
        config: StorageConfig | None,
        notify: Callable[[str], None],
        keep_waiting: Callable[[], bool],
    ) -> None:
        self._folder, self._notify, self._keep_waiting = folder, notify, keep_waiting
        self.paused: str | None = None
        self._lock: WriterLock | None = None  # taking it may itself have to wait for room
        self._lock = self.given_room(self._take_lock)
        # A command that takes no configuration must not prune a store whose owner gave it a larger cap.
        self.config = config or StorageConfig(max_mb=self._lock.previous.max_mb or StorageConfig().max_mb)
        self._post_note()

    def release(self) -> None:
        assert self._lock
        self._lock.release()

    def set_paused(self, reason: str | None) -> None:
        if reason != self.paused:
            self.paused = reason
            self._post_note()
            self._notify(f"writes are paused: {reason}" if reason else f"{self._folder}: writing again")

    def given_room(self, action: Callable[[], Result]) -> Result:
        """Runs a step of opening, and repeats it for as long as the disk is too full for it."""
        while True:
            enough_bytes = free_bytes(self._folder) + (1 << 20)
            try:
                result = action()
            except StoreFullError as error:
                reason = str(error)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                reason = disk_is_full(self._folder)
            else:
                self.set_paused(None)
                return result
            # A try may be a whole salvage, which would fill the disk anew each time.
            for tick in range(round(_LONGEST_RETRY_S / _POLL_S)):
                if tick * _POLL_S >= RETRY_S and free_bytes(self._folder) >= enough_bytes:
                    break
                if not self._keep_waiting():
                    raise StoreFullError(reason)
                self.set_paused(reason)
                time.sleep(_POLL_S)

    def _take_lock(self) -> WriterLock:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._folder / FILE_NAME
        with suppress(StoreDamagedError, StoreFullError), explained(path):
            open_for_reading(path).close()  # refuses a newer store before any file is made
        return WriterLock(self._folder)

    def _post_note(self) -> None:
        with suppress(OSError):  # a copy-on-write file system has no room even for this
            if self._lock:
                self._lock.post(WriterNote(os.getpid(), self.config.max_mb, self.paused))
