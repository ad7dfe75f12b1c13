"""The times of a file's frames, from timestamps that may restart, stray or leave a gap."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av

GAP_S = 1.0
"""A longer step between two frames, next to damage, is a stretch that was lost."""
_BACK_S = 0.5
# In a broadcast stream, a longer step forward is a splice. Next to damage it is more likely lost signal.
_SPLICE_S, _LONGEST_LOSS_S = 10.0, 600.0


class Stamped(NamedTuple):
    picture: av.VideoFrame
    stamp_s: float | None
    near_damage: bool = False


def without_strays(frames: Iterable[Stamped]) -> Iterator[Stamped]:
    """Takes away a stamp that is far ahead of both its neighbours': it would delay all that follows."""
    last_s, held = None, None
    for frame in frames:
        if held:
            assert last_s is not None and held.stamp_s is not None
            if frame.stamp_s is not None and last_s < frame.stamp_s < held.stamp_s - _BACK_S:
                yield held._replace(stamp_s=None)
            else:
                last_s = held.stamp_s
                yield held
            held = None
        if last_s is not None and frame.stamp_s is not None and frame.stamp_s > last_s + _BACK_S:
            held = frame
        else:
            last_s = frame.stamp_s
            yield frame
    if held:
        yield held


class Timeline:
    """Turns a decoder's timestamps into seconds from the start that never go back."""

    def __init__(self, origin_s: float, frame_s: float, *, spliced: bool = False) -> None:
        """`spliced` is for broadcast streams, whose clock may restart anywhere."""
        self._origin_s = origin_s
        self._spliced = spliced
        self._frame_s = frame_s
        self._last_s: float | None = None

    def place(self, stamp_s: float | None, *, may_be_loss: bool = False) -> float:
        expected_s = 0.0 if self._last_s is None else self._last_s + self._frame_s
        time_s = expected_s if stamp_s is None else max(stamp_s - self._origin_s, 0.0)
        if self._last_s is not None and stamp_s is not None:
            jump_s = stamp_s - self._origin_s - self._last_s
            if jump_s < -_BACK_S or (
                self._spliced and jump_s > (_LONGEST_LOSS_S if may_be_loss else _SPLICE_S)
            ):
                self._origin_s, time_s = stamp_s - expected_s, expected_s
            elif jump_s <= 0:
                time_s = self._last_s + 0.001
        self._last_s = time_s
        return time_s
