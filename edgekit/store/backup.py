"""Copies a data folder while it is in use."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from edgekit.store.config import MODELS_FOLDER, SERVER_FILE_NAME
from edgekit.store.database import FILE_NAME, StoreDamagedError, StoreError, connect_for_reading, explained
from edgekit.store.notes import CHECK_NAME, LOCK_NAME, WriterNote, read_note
from edgekit.store.style_model import flush_to_disk


def back_up(folder: Path, target: Path) -> list[str]:
    """Makes `target` a data folder of its own, whole or not at all. Returns the databases' names."""
    names = [name for name in (FILE_NAME, SERVER_FILE_NAME) if (folder / name).exists()]
    if not names:
        raise StoreError(f"{folder}: no store here; --data names its folder")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise StoreError(f"{target}: exists already; name a new folder for the backup")
    existed = target.exists()
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        # Inside the target, which may be a mount point.
        with tempfile.TemporaryDirectory(prefix="partial-", dir=target) as scratch:
            for name in names:
                try:
                    _copy_database(folder / name, Path(scratch, name), target)
                except StoreDamagedError as error:
                    if name == SERVER_FILE_NAME:
                        raise StoreError(f"{folder / name}: damaged; restore an earlier backup") from error
                    with suppress(OSError):  # the disk may be read-only
                        (folder / CHECK_NAME).touch()
                    raise
            parts = list(names)
            if (folder / MODELS_FOLDER).is_dir():
                shutil.copytree(
                    folder / MODELS_FOLDER, Path(scratch, MODELS_FOLDER), copy_function=shutil.copyfile
                )
                parts.insert(0, MODELS_FOLDER)
            # Without its cap, the copy of a large store would be pruned to the default one.
            if max_mb := read_note(folder / LOCK_NAME, WriterNote).max_mb:
                Path(scratch, LOCK_NAME).write_bytes(msgspec.json.encode(WriterNote(max_mb=max_mb)))
                parts.insert(0, LOCK_NAME)
            flush_to_disk(*Path(scratch).rglob("*"))
            for name in parts:
                Path(scratch, name).rename(target / name)
    except BaseException:
        if not existed:
            shutil.rmtree(target)
        raise
    flush_to_disk(target, target.parent)
    return names


def _copy_database(source: Path, copy: Path, target: Path) -> None:
    written_ns = source.stat().st_mtime_ns
    with explained(source), closing(connect_for_reading(source)) as original:
        if (verdict := original.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"malformed: {' '.join(verdict.split())}")
        with explained(target), closing(sqlite3.connect(copy)) as copied:
            original.backup(copied)
        # On a full disk it is read without the log, and so without a lock against a writer that begins.
        has_log = original.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        if not has_log and source.stat().st_mtime_ns != written_ns:
            raise StoreError(f"{source}: it changed while it was being copied; try again")
