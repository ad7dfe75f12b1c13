"""Keeps a long run's memory small and flat, where the C library is glibc. See mallopt(3)."""

import ctypes

from edgekit.pipeline.listener import Listener

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class LeanHeap(Listener):
    """Its settings hold for the whole process, so only the command uses it. Make it before any thread."""

    def __init__(self) -> None:
        library = ctypes.CDLL(None)
        self._trim = getattr(library, "malloc_trim", None)
        if self._trim:
            # Otherwise each thread has a heap of its own, and each keeps the most that it ever held.
            library.mallopt(_M_ARENA_MAX, 1)
            library.mallopt(_M_MMAP_THRESHOLD, 400 << 10)
            library.mallopt(_M_TRIM_THRESHOLD, 2 << 20)

    def started(self) -> None:
        """Gives back the holes that loading the models left."""
        if self._trim:
            self._trim(0)
