"""Ctrl-C and SIGTERM, for commands that have to finish what they hold."""

import signal
import threading


class StopSignal(threading.Event):
    """Set by the first signal. A second one ends the process at once."""

    def __init__(self) -> None:
        super().__init__()
        self.number = 0
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)

    def _receive(self, number: int, _: object) -> None:
        for other in (signal.SIGINT, signal.SIGTERM):
            signal.signal(other, signal.SIG_DFL)
        self.number = number
        self.set()
