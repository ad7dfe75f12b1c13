"""One connection to a live source. A thread takes packets as they come, so none waits in a socket or pipe."""

import threading
import time
from collections.abc import Generator
from contextlib import closing

import av

from edgekit.errors import InputError

MAX_LAG_S = 0.5
"""How far a packet's time may trail its arrival, and how old a backlog may be before a keyframe ends it."""
MAX_BACKLOG_BYTES = 24 << 20
TICK_S = 0.001
"""The unit of a queued packet's timestamps, which are on the monotonic clock."""
_INTRA_ONLY = ("rawvideo", "mjpeg")


class RefusedError(InputError):
    """Trying again will not help until the owner changes something."""


class ArrivalClock:
    """Puts a stream's packets on the monotonic clock: spaced by their stamps, tied to their arrival."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None

    def due_s(self, stamp_s: float | None, now_s: float, rate: float = 1.0) -> float:
        if stamp_s is None or self._last is None or not 0 <= stamp_s - self._last[0] < 10:
            return now_s
        return self._last[1] + (stamp_s - self._last[0]) * rate

    def place(self, stamp_s: float | None, now_s: float, rate: float) -> float:
        """`rate` is a little off 1, to outdo the drift between the sender's clock and ours."""
        time_s = min(now_s, max(self.due_s(stamp_s, now_s, rate), now_s - MAX_LAG_S))
        self._last = None if stamp_s is None else (stamp_s, time_s)
        return time_s


class Connection:
    """Subclasses implement `_packets`, which sets `decoder` before its first packet."""

    paced = False
    """The source delivers in bursts, such as HLS segments, which are to be played out in real time."""

    def __init__(self) -> None:
        self.decoder: av.VideoCodecContext | None = None
        self.pixel_aspect = 1.0
        self.dropped = 0
        self.heard_s: float | None = None
        """When the last packet came."""
        self.ended: Exception | None = None
        self.played_out = False
        """It was a recording of known length, and has reached its end."""
        self._backlog: list[av.Packet] = []
        self._backlog_bytes = 0
        self._backlog_since_s = 0.0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._receive, name="edgekit-capture", daemon=True)

    @property
    def intra_only(self) -> bool:
        return self.decoder is not None and self.decoder.name in _INTRA_ONLY

    def start(self) -> None:
        self._thread.start()

    def take(self, timeout_s: float) -> list[av.Packet]:
        """The packets that have to be decoded to reach the newest frame."""
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self.ended, timeout_s)
            packets, self._backlog, self._backlog_bytes = self._backlog, [], 0
        return packets

    def close(self) -> None:
        """Returns at once. The thread ends when its read does, and each kind of read has a way to end."""
        self._closed.set()

    def _packets(self) -> Generator[av.Packet, None, None]:
        raise NotImplementedError

    def _receive(self) -> None:
        clock = ArrivalClock()
        ended: Exception = InputError("the stream ended")
        try:
            with closing(self._packets()) as packets:
                for packet in packets:
                    self._restamp(packet, clock)
                    if self._closed.is_set():
                        break
                    self._queue(packet)
        except InputError as error:
            # Without its traceback, which would keep the connection's buffers alive in a cycle.
            ended = error.with_traceback(None)
        except Exception as error:
            # No oddity of a stream may end a run. Only the type is told, as the message may hold the address.
            ended = InputError(f"cannot be read ({type(error).__name__})")
        with self._changed:
            self.ended = ended
            self._changed.notify()

    def _restamp(self, packet: av.Packet, clock: ArrivalClock) -> None:
        stamp_s, reordering_s = None, 0.0
        # FFmpeg makes up the stamps of a webcam's MJPEG, at 25 a second whatever the true rate.
        if packet.dts is not None and packet.pts is not None and not self.intra_only:
            tick_s = float(packet.time_base)
            stamp_s, reordering_s = packet.dts * tick_s, min(max((packet.pts - packet.dts) * tick_s, 0), 2)
        rate = 0.998 if self.paced else 1.002
        if self.paced:
            now_s = time.monotonic()
            self._closed.wait(clock.due_s(stamp_s, now_s, rate) - now_s)
        self.heard_s = time.monotonic()
        packet.dts = None
        packet.pts = round((clock.place(stamp_s, self.heard_s, rate) + reordering_s) / TICK_S)

    def _queue(self, packet: av.Packet) -> None:
        now_s = time.monotonic()
        with self._changed:
            stale = packet.is_keyframe and now_s - self._backlog_since_s > MAX_LAG_S
            if self.intra_only or stale or self._backlog_bytes > MAX_BACKLOG_BYTES:
                self.dropped += len(self._backlog)
                self._backlog, self._backlog_bytes = [], 0
            if not self._backlog:
                self._backlog_since_s = now_s
            self._backlog.append(packet)
            self._backlog_bytes += packet.size
            self._changed.notify()
