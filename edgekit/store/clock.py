"""The wall clock, and whether to believe it. A Pi boots without one."""

import ctypes
import time
import uuid
from pathlib import Path

JUMP_S = 2.0
"""A wall clock that moves this far against the monotonic one has been set."""
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_UNSYNCHRONISED_US = 16_000_000


class _Timex(ctypes.Structure):
    """The start of Linux's `struct timex`, and room for the rest."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 256),
    )


class Clock:
    def __init__(self) -> None:
        self.boot_id = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else str(uuid.uuid4())
        self._adjtimex = getattr(ctypes.CDLL(None), "adjtimex", None)

    def monotonic_s(self) -> float:
        return time.monotonic()

    def utc_s(self) -> float:
        return time.time()

    def trusted(self) -> bool:
        """Whether a time service has set the clock: the test behind timedatectl's "synchronized"."""
        state = _Timex()
        if self._adjtimex is None or self._adjtimex(ctypes.byref(state)) < 0:
            return False
        return state.maxerror < _UNSYNCHRONISED_US
