"""When a damaged database that was set aside may go. The latest may hold what salvage missed, so it waits."""

import os
from pathlib import Path

from edgekit.store.clock import JUMP_S, Clock
from edgekit.store.salvage import UNDATED_NAME, damaged_copies

GRACE_S = 7 * 86_400


class Grace:
    """The week counts from the time of the copy's folder, which a Pi may have dated by a stale clock."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder, self._clock = folder, clock
        self._offset_s = clock.utc_s() - clock.monotonic_s()

    def expired_copies(self) -> list[Path]:
        """Oldest first."""
        now_s = self._clock.utc_s()  # read first, so that no jump can fall between the check and this
        self.follow_clock()
        copies = damaged_copies(self._folder)
        return copies[:-1] if copies and now_s < copies[-1].stat().st_mtime + GRACE_S else copies

    def follow_clock(self) -> None:
        """Begins the week anew when the clock jumps ahead or is set, until a trusted clock has dated it."""
        trusted, now_s = self._clock.trusted(), self._clock.utc_s()
        before_s, self._offset_s = self._offset_s, now_s - self._clock.monotonic_s()
        jumped = self._offset_s - before_s > JUMP_S
        copies = damaged_copies(self._folder)
        if (jumped or trusted) and copies and (copies[-1] / UNDATED_NAME).exists():
            if trusted:
                (copies[-1] / UNDATED_NAME).unlink()
            os.utime(copies[-1], (now_s, now_s))
