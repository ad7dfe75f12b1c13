"""How a run tells others what it is doing: the terminal, a watchdog, a broker."""

from collections.abc import Iterable

from edgekit.errors import InputError
from edgekit.records import Record


class Listener:
    """Override what you need. Each method must return quickly, since the run waits for it."""

    def started(self) -> None:
        """The store is open and the models are loaded."""

    def alive(self) -> None:
        """A frame or picture has been processed, or the run has polled a source that it is waiting for."""

    def watching(self, seen: bool) -> None:
        """A live source has given its first frame or come back (True), or has been lost (False)."""

    def progress(self, done: float) -> None:
        """The share of the files, from 0 to 1, that is done. A live source has none."""

    def stored(self, record: Record) -> None:
        """A revision of a caption, shot or picture is durable. Called from the writer's thread."""

    def notice(self, message: str) -> None:
        """A line for the owner, such as that the source was lost. Called from any thread."""

    def failed(self, error: InputError) -> None:
        """A file could not be used. The run goes on with the next."""

    def close(self) -> None:
        """The run is over, and its last record has been stored."""


class Listeners(Listener):
    """Passes every call on to several listeners."""

    def __init__(self, listeners: Iterable[Listener]) -> None:
        self._listeners = list(listeners)

    def add(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def started(self) -> None:
        for listener in self._listeners:
            listener.started()

    def alive(self) -> None:
        for listener in self._listeners:
            listener.alive()

    def watching(self, seen: bool) -> None:
        for listener in self._listeners:
            listener.watching(seen)

    def progress(self, done: float) -> None:
        for listener in self._listeners:
            listener.progress(done)

    def stored(self, record: Record) -> None:
        for listener in self._listeners:
            listener.stored(record)

    def notice(self, message: str) -> None:
        for listener in self._listeners:
            listener.notice(message)

    def failed(self, error: InputError) -> None:
        for listener in self._listeners:
            listener.failed(error)

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
