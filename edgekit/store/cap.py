"""Keeps the store inside its size cap: old pictures go first, then records that the server has."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from edgekit.records import split_id
from edgekit.store import blocks, summaries
from edgekit.store.config import MODELS_FOLDER, StorageConfig
from edgekit.store.database import FILE_NAME, PAGE_BYTES, StoreFullError, explained, transaction
from edgekit.store.grace import Grace
from edgekit.store.notes import SYNC_NAME, SyncNote, read_note
from edgekit.store.salvage import DAMAGED_FOLDER
from edgekit.store.tables import Tables

DISK_RESERVE_BYTES = 256_000_000
"""A store larger than this stops growing, if it can, when its disk has no more than this left."""
_STEP_ROWS = 64
_MODEL_FILES, _DAMAGED_FILES = f"{MODELS_FOLDER}/*/*", f"{DAMAGED_FOLDER}/*/*"


def size_of(folder: Path, patterns: Sequence[str] = (f"{FILE_NAME}*", _MODEL_FILES, _DAMAGED_FILES)) -> int:
    """The bytes that count towards a store's cap."""
    total_bytes = 0
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        with suppress(FileNotFoundError):  # a writer may remove it meanwhile
            total_bytes += path.stat().st_size
    return total_bytes


def free_bytes(folder: Path) -> int:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return shutil.disk_usage(existing).free


def disk_is_full(folder: Path) -> str:
    """The reason for a pause, where SQLite has given none."""
    return f"{folder}: the disk is full; free some space"


class Cap:
    def __init__(
        self, folder: Path, config: StorageConfig, tables: Tables, grace: Grace, notify: Callable[[str], None]
    ) -> None:
        self._tell_once = cache(lambda message: notify(f"{folder}: {message}"))
        self._folder, self._config, self._tables, self._grace = folder, config, tables, grace
        self._connection = tables.connection
        cap_bytes = config.max_mb * 1_000_000
        log_bytes = min(cap_bytes // 8, 16 << 20)
        # The log can pass its limit by one transaction, and a transaction can pass its estimate.
        self.transaction_bytes = min(log_bytes // 4, 1 << 20)
        self._reserve_bytes = min(cap_bytes * 3 // 8, 64 << 20)
        self._room_bytes = cap_bytes - self._reserve_bytes
        self._connection.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE_BYTES}")
        self._connection.execute(f"PRAGMA journal_size_limit = {log_bytes * 3 // 2}")
        self._sources_checked = False
        self.count_other_files()

    def count_other_files(self) -> None:
        """The style models' copies and the damaged databases share the cap."""
        # However many models a small store has had, they never cost it all of its records.
        self._budget_bytes = max(
            self._room_bytes - size_of(self._folder, [_MODEL_FILES]), self._room_bytes // 3
        )
        self._damaged_bytes = size_of(self._folder, [_DAMAGED_FILES])

    def make_room(self, needed_bytes: int) -> None:
        """Frees pages, which SQLite then uses again, until `needed_bytes` more fit."""
        while (
            self._damaged_bytes
            and self._file_bytes() + self._damaged_bytes > self._budget_bytes - needed_bytes
        ):
            if not self._drop_damaged("at its cap"):
                break
        while self._used_bytes() + needed_bytes > self._budget_bytes:
            with transaction(self._connection):
                freed = self._drop_pictures() or self._drop_records(synced=True) or self._drop_sources()
            if not freed and not (self._config.when_full == "drop-oldest" and self._drop_unsynced()):
                raise StoreFullError(
                    f"{self._folder}: the store is at its cap of {self._config.max_mb} MB and holds only"
                    ' unsynced records; sync them, raise max_mb or set when_full = "drop-oldest"'
                    " under [storage]"
                )
        # A card can be smaller than the cap. Once the store had filled it, nothing would ever make room.
        while self._would_crowd_disk(needed_bytes):
            if self._drop_damaged("the disk is nearly full"):
                continue
            with transaction(self._connection):
                if not (self._drop_pictures() or self._drop_records(synced=True)):
                    return
            self._tell_once("the disk is nearly full, so old pictures, then synced records, make way")

    def shrink_file(self) -> None:
        """Gives space back after the cap was lowered."""
        if self._file_bytes() > self._budget_bytes + self._reserve_bytes // 4:
            self.make_room(0)
            self._connection.execute("PRAGMA temp_store = FILE")  # VACUUM makes a whole second copy
            # Without room for that, the file keeps its size and the freed pages are used again.
            with suppress(StoreFullError), explained(self._folder / FILE_NAME):
                self._connection.execute("VACUUM")
            self._connection.execute("PRAGMA temp_store = MEMORY")
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _used_bytes(self) -> int:
        return self._file_bytes() - self._tables.value("PRAGMA freelist_count") * PAGE_BYTES

    def _file_bytes(self) -> int:
        return self._tables.value("PRAGMA page_count") * PAGE_BYTES

    def _would_crowd_disk(self, needed_bytes: int) -> bool:
        return (
            self._used_bytes() > DISK_RESERVE_BYTES
            and self._tables.value("PRAGMA freelist_count") * PAGE_BYTES < needed_bytes
            and shutil.disk_usage(self._folder).free < DISK_RESERVE_BYTES
        )

    def _drop_damaged(self, reason: str) -> bool:
        copies = self._grace.expired_copies() if self._damaged_bytes else []
        if copies:
            shutil.rmtree(copies[0])
            self._tell_once(f"{reason}, so the damaged database in {copies[0]} was deleted")
            self.count_other_files()
        return bool(copies)

    def _drop_unsynced(self) -> int:
        with transaction(self._connection):
            if dropped := self._drop_records(synced=False):
                self._tables.add_to_fact("dropped_unsynced", dropped)
        if dropped:
            self._tell_once("at its cap, so the oldest unsynced records are being dropped")
        return dropped

    def _drop_pictures(self) -> int:
        sql = "DELETE FROM pictures WHERE number IN (SELECT number FROM pictures ORDER BY number LIMIT ?)"
        return self._connection.execute(sql, (_STEP_ROWS,)).rowcount

    def _drop_records(self, *, synced: bool) -> int:
        last_change, kept = 1 << 62, set[object](self._tables.latest_spans)
        if synced:
            note = read_note(self._folder / SYNC_NAME, SyncNote)
            checkpoint = note.checkpoint
            last_change = (
                checkpoint.sent if checkpoint and checkpoint.is_in_history_of(self._connection) else 0
            )
            kept |= {split_id(record_id) for record_id in note.refused}
        rows = self._connection.execute(
            "SELECT session, number, kind FROM records WHERE change <= ? AND end_ms IS NOT NULL"
            " ORDER BY change LIMIT ?",
            (last_change, 4 * _STEP_ROWS + len(kept)),
        ).fetchall()
        pruned = [(number, kind) for session, number, kind in rows if (session, number) not in kept]
        numbers = [(number,) for number, _ in pruned]
        summaries.subtract(self._connection, pruned)
        self._connection.executemany("DELETE FROM records WHERE number = ?", numbers)
        self._connection.executemany("DELETE FROM words WHERE rowid = ?", numbers)
        for (number,) in numbers:
            blocks.discard(self._connection, number)
        if numbers:
            self._sources_checked = False
            # Numbers keep rising, even if the newest record goes.
            highest = self._tables.value("SELECT value FROM facts WHERE name = 'pruned'") or 0
            self._tables.set_fact("pruned", max(highest, *(number for number, _ in pruned)))
        return len(numbers)

    def _drop_sources(self) -> int:
        """Forgets files whose records are all gone. This comes late, since it lets them be run again."""
        if self._sources_checked:  # the search reads every record, and a paused writer keeps asking
            return 0
        self._sources_checked = True
        sql = "DELETE FROM sources WHERE id NOT IN (SELECT source FROM records)"
        return self._connection.execute(sql).rowcount
