"""What a heartbeat says."""

from pathlib import Path

import edgekit
from edgekit.store import Store
from edgekit.store.cap import free_bytes
from edgekit.store.notes import LOCK_NAME, WriterNote, read_note
from edgekit.sync.wire import Health

_THERMAL_ZONE = Path("/sys/class/thermal/thermal_zone0/temp")


def temperature_c() -> float | None:
    """The processor's temperature. Many virtual machines have no sensor."""
    try:
        degrees = int(_THERMAL_ZONE.read_bytes()) / 1000
    except (OSError, ValueError, TypeError):  # a sleeping sensor gives EAGAIN, which reads as None
        return None
    return degrees if -100 < degrees < 200 else None


def health_of(store: Store, backlog: int, frame_rate: float | None, heartbeat_s: float) -> Health:
    return Health(
        version=edgekit.__version__,
        frame_rate=round(float(frame_rate), 2) if frame_rate is not None and 0 <= frame_rate < 1e9 else None,
        temperature_c=temperature_c(),
        free_bytes=free_bytes(store.folder),
        backlog=backlog,
        paused=read_note(store.folder / LOCK_NAME, WriterNote).paused,
        lost=(store.fact("lost") or 0) + (store.fact("dropped_unsynced") or 0),
        heartbeat_s=heartbeat_s,
    )
