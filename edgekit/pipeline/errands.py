"""Slow work, such as reading a caption, done in order beside the loop over the frames."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

MAX_WAITING = 24


class Errands:
    """One thread and a bounded queue. An errand's exception is raised by a later call."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "edgekit-errands")
        self._waiting: deque[Future[object]] = deque()

    @property
    def swamped(self) -> bool:
        """A live source cannot wait, so it leaves out what it can do without from here on."""
        self._collect(MAX_WAITING)
        return len(self._waiting) >= MAX_WAITING // 2

    def add(self, errand: Callable[[], object]) -> None:
        self._collect(MAX_WAITING)
        self._waiting.append(self._pool.submit(errand))

    def wait(self) -> None:
        self._collect(0)

    def close(self) -> None:
        with self._pool:
            self.wait()

    def _collect(self, allowed: int) -> None:
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > allowed):
            self._waiting.popleft().result()
