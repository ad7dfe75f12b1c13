"""The writer's work on the disk: commits, and the upkeep between them. One thread at a time calls it."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from edgekit.records import Record
from edgekit.store import blocks
from edgekit.store.backlog import Work
from edgekit.store.cap import Cap
from edgekit.store.clock import JUMP_S, Clock
from edgekit.store.config import StorageConfig
from edgekit.store.database import (
    FILE_NAME,
    StoreDamagedError,
    StoreFullError,
    explained,
    is_sound,
    open_for_writing,
    transaction,
)
from edgekit.store.grace import Grace
from edgekit.store.notes import CHECK_NAME
from edgekit.store.salvage import finish_salvage, salvage
from edgekit.store.tables import Tables

_CHECKED_AT_START_BYTES = 32 << 20  # a larger store would keep the box blind for minutes at each boot
_CORRECTED_AT_ONCE = 500

Result = TypeVar("Result")


class Keeper:
    def __init__(
        self, folder: Path, config: StorageConfig, clock: Clock, notify: Callable[[str], None]
    ) -> None:
        self._folder, self._config, self._clock, self._notify = folder, config, clock, notify
        self._path = folder / FILE_NAME
        self.session = secrets.randbits(63)
        self._tables: Tables | None = None
        self._next_to_correct: int | None = None
        self._clock_state: tuple[float, bool] | None = None
        self._newest_block = -1
        self._failed_repair: tuple[int, StoreFullError] | None = None
        self._grace = Grace(folder, clock)
        finish_salvage(folder)
        try:
            self._open(check=self._path.exists() and self._path.stat().st_size < _CHECKED_AT_START_BYTES)
            self._heed_readers()
        except StoreDamagedError:
            self.repair()
        self.last_number = self.tables.last_number
        self.abandoned_closed = False
        """The first commit also closes what a dead writer left open."""

    @property
    def tables(self) -> Tables:
        assert self._tables
        return self._tables

    def commit(self, work: Work) -> list[Record]:
        """Makes the work durable, or raises and changes nothing."""
        return self.mending(lambda: self._commit(work))

    def mending(self, action: Callable[[], Result]) -> Result:
        """Runs an action on the tables and, if it meets damage, runs it again on the salvaged ones."""
        if not self._failed_repair:
            with suppress(StoreDamagedError), explained(self._path):
                return action()
        self.repair()
        with explained(self._path):
            return action()

    def set_fact(self, name: str, value: str) -> None:
        with self._transaction():
            self.tables.set_fact(name, value)

    def tidy(self, last_number: int, *, closing: bool = False) -> bool:
        """Does one short step of upkeep. Returns whether more is waiting."""

        def step() -> bool:
            self._heed_readers()
            return self._correct_times(last_number) | self._pack_codes(last_number, closing)

        return self.mending(step)

    def repair(self) -> None:
        free_bytes = shutil.disk_usage(self._folder).free
        if self._failed_repair and free_bytes < self._failed_repair[0] + (1 << 20):
            raise StoreFullError(*self._failed_repair[1].args)  # each try would fill the disk anew
        self.close()
        try:
            self._notify(salvage(self._folder))
            (self._folder / CHECK_NAME).unlink(missing_ok=True)
            # A sync checkpoint in the old session may reach past what was salvaged.
            old_session, self.session = self.session, secrets.randbits(63)
            self._open(check=False)
        except StoreFullError as error:
            self._failed_repair = free_bytes, error
            raise
        self._failed_repair = None
        self._grace.follow_clock()
        with self._transaction():
            self.tables.note_boot_of(old_session)

    def close(self) -> None:
        if self._tables:
            self._tables.connection.close()

    def _open(self, *, check: bool) -> None:
        with explained(self._path):
            connection = open_for_writing(self._path)
            try:
                if check and not is_sound(connection):
                    raise StoreDamagedError
                self._tables = Tables(connection, self.session, self._clock.boot_id)
                self.cap = Cap(self._folder, self._config, self._tables, self._grace, self._notify)
            except BaseException:
                connection.close()
                raise
        self._unpacked: list[int] = []
        self._shrunk = False

    def _heed_readers(self) -> None:
        if (self._folder / CHECK_NAME).exists():
            raise StoreDamagedError

    def _commit(self, work: Work) -> list[Record]:
        with explained(self._path):
            if not self._shrunk:
                self.cap.shrink_file()
                self._shrunk = True
            self.cap.make_room(work.size_bytes)
        with self._transaction():
            stored = [] if self.abandoned_closed else self.tables.close_abandoned()
            for record_id, change in work.changes.items():
                if record := self.tables.apply(record_id, change):
                    stored.append(record)
            for source, recipe in work.finished.items():
                self.tables.finish_file(source, recipe)
            if work.lost:
                self.tables.add_to_fact("lost", work.lost)
        self.abandoned_closed = True
        return stored

    def _correct_times(self, last_number: int) -> bool:
        offset_s, trusted = self._clock.utc_s() - self._clock.monotonic_s(), self._clock.trusted()
        before = self._clock_state
        if before is None or trusted != before[1] or abs(offset_s - before[0]) > JUMP_S:
            self._clock_state = offset_s, trusted
            self._grace.follow_clock()
            with explained(self._path):
                self._next_to_correct = self.tables.first_number_of_boot()
        if self._next_to_correct is None:
            return False
        last = self._next_to_correct + _CORRECTED_AT_ONCE
        with self._transaction():
            self.tables.correct_utc(self._next_to_correct, last, offset_s, trusted)
        self._next_to_correct = last + 1 if last < last_number else None
        return self._next_to_correct is not None

    def _pack_codes(self, last_number: int, closing: bool) -> bool:
        newest_block = last_number // blocks.BLOCK_RECORDS
        with explained(self._path):
            if not self._unpacked and (closing or newest_block != self._newest_block):
                self._newest_block, self._unpacked = newest_block, blocks.unpacked(self.tables.connection)
            if not self._unpacked:
                return False
            block = self._unpacked.pop()
            try:
                self.cap.make_room(60 * blocks.BLOCK_RECORDS)
            except StoreFullError:  # records matter more than the speed of a search
                self._unpacked.clear()
                return False
        with self._transaction():
            blocks.save(self.tables.connection, block)
        # More blocks may have filled since the list was made, and nobody packs them after the close.
        return closing or bool(self._unpacked)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with explained(self._path), transaction(self.tables.connection):
            self.tables.begin()
            yield
            self.tables.end()
