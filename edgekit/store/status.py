"""How a store is doing, for `status`, `doctor` and the heartbeat."""

import msgspec

from edgekit.records import KIND_NUMBERS, format_utc
from edgekit.store.cap import disk_is_full, free_bytes, size_of
from edgekit.store.config import StorageConfig
from edgekit.store.notes import (
    CHECK_NAME,
    LOCK_NAME,
    SYNC_NAME,
    Checkpoint,
    SyncNote,
    WriterNote,
    read_note,
    writer_is_running,
)
from edgekit.store.reader import Store


class Status(msgspec.Struct, frozen=True, kw_only=True):
    folder: str
    records: int
    kinds: dict[str, int]
    style_model: str | None
    size_bytes: int
    max_bytes: int
    free_bytes: int
    running: bool
    paused: str | None
    """Why the writer cannot write, or could not when it ended."""
    lost: int
    """Live records that came while writes were paused and memory was full."""
    dropped_unsynced: int
    damaged: bool
    """A reader has met damage, which the writer has yet to salvage."""
    salvaged: str | None
    """The report of the latest repair."""
    server: str | None
    backlog: int
    """Records whose latest revision the server has not acknowledged."""
    refused: dict[str, str]
    last_sync: str | None
    sync_error: str | None


def backlog_of(store: Store, checkpoint: Checkpoint | None) -> int:
    if not checkpoint or not store.descends_from(checkpoint):
        return sum(store.counts().values())
    sql = "SELECT count(*) FROM records WHERE change > ? AND kind < ?"
    return store.value(sql, [checkpoint.sent, KIND_NUMBERS["watched"]])


def status_of(store: Store) -> Status:
    folder = store.folder
    writer, sync = read_note(folder / LOCK_NAME, WriterNote), read_note(folder / SYNC_NAME, SyncNote)
    with store.snapshot():
        kinds, backlog = store.counts(), backlog_of(store, sync.checkpoint)
    running, free = writer_is_running(folder), free_bytes(folder)
    # A new store on a full disk has no room even for the note that says so.
    unsaid = disk_is_full(folder) if running and not (writer.pid or free) else None
    return Status(
        folder=str(folder),
        records=sum(kinds.values()),
        kinds=kinds,
        style_model=store.style_identity(),
        size_bytes=size_of(folder),
        max_bytes=(writer.max_mb or StorageConfig().max_mb) * 1_000_000,
        free_bytes=free,
        running=running,
        paused=writer.paused or unsaid,
        lost=store.fact("lost") or 0,
        dropped_unsynced=store.fact("dropped_unsynced") or 0,
        damaged=(folder / CHECK_NAME).exists(),
        salvaged=store.fact("salvaged"),
        server=sync.server,
        backlog=backlog + len(sync.refused),
        refused=sync.refused,
        last_sync=format_utc(sync.last_success_utc_s) if sync.last_success_utc_s else None,
        sync_error=sync.error,
    )
