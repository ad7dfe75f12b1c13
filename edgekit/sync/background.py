"""Sync on a thread of its own, beside a running capture."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from edgekit.errors import EdgekitError
from edgekit.store import data_folder
from edgekit.store.database import FILE_NAME
from edgekit.store.notes import SYNC_NAME, SyncNote, read_note, write_sync_note
from edgekit.sync.config import SyncConfig

LAST_SEND_S = 3.0


@contextmanager
def background_sync(
    folder: str | Path | None,
    config: SyncConfig,
    *,
    frame_rate: Callable[[], float | None] = lambda: None,
    on_notice: Callable[[str], None] = lambda message: None,
) -> Iterator[None]:
    """Syncs while the block runs, and for up to `LAST_SEND_S` after it. Without a server it does nothing.

    It never raises: failures go to `on_notice`, from its thread, and show in `edgekit status`.
    """
    if not config.server:
        yield
        return
    stopping = threading.Event()
    arguments = data_folder(folder), config, frame_rate, on_notice, stopping
    thread = threading.Thread(target=_work, args=arguments, name="edgekit-sync", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(LAST_SEND_S)


def _work(
    folder: Path,
    config: SyncConfig,
    frame_rate: Callable[[], float | None],
    on_notice: Callable[[str], None],
    stopping: threading.Event,
) -> None:
    from edgekit.sync.sender import Sender, back_off_s

    while not (folder / FILE_NAME).exists():
        if stopping.wait(0.1) and not (folder / FILE_NAME).exists():
            return
    try:
        sender = Sender(folder, config, frame_rate=frame_rate)
    except EdgekitError as error:
        on_notice(f"sync is off: {error}")
        with suppress(OSError):
            write_sync_note(folder, replace(read_note(folder / SYNC_NAME, SyncNote), error=str(error)))
        return
    failures = refused = 0
    with sender:
        while True:
            last_round = stopping.is_set()
            try:
                more = sender.step()
            except Exception as error:  # whatever it is, a box that is left alone must keep trying
                if not failures:
                    on_notice(f"sync will try again: {error}")
                failures += 1
                more, wait_s = False, back_off_s(failures, error)
            else:
                if failures:
                    on_notice(f"{sender.link.server}: syncing again")
                if len(sender.refused) > refused:
                    on_notice(f"the server refused {len(sender.refused)} records; see `edgekit status`")
                failures, refused = 0, len(sender.refused)
                wait_s = 0 if more else min(config.interval_s, config.heartbeat_s) * random.uniform(0.5, 1)
            if last_round and not more:
                return
            stopping.wait(wait_s)
