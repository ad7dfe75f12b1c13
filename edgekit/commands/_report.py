"""What `run` prints."""

import os
import sys
from collections.abc import Callable

from edgekit.commands._output import print_json, tell
from edgekit.errors import InputError
from edgekit.pipeline.listener import Listener
from edgekit.records import Record, printable


class Report(Listener):
    """With `as_json`, every revision. Otherwise a record once it has ended, and a live one at each step."""

    def __init__(self, as_json: bool, advance: Callable[[float], None], stop: Callable[[], None]) -> None:
        self.failures = 0
        self._as_json, self._advance, self._stop = as_json, advance, stop

    def stored(self, record: Record) -> None:
        try:
            if self._as_json:
                print_json(record.to_json())
            elif record.end_s is not None or record.boot_id:
                print(record.to_line(), flush=True)
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._stop()

    def progress(self, done: float) -> None:
        self._advance(done)

    def notice(self, message: str) -> None:
        tell(printable(message))

    def failed(self, error: InputError) -> None:
        self.failures += 1
        self.notice(str(error))
