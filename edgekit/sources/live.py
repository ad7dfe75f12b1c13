"""A camera or stream: always its newest frame, and reopened whenever it fails."""

import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import NamedTuple

import av

from edgekit.errors import InputError
from edgekit.sources.addresses import camera_device, csi_connector, public_name
from edgekit.sources.cameras import connect_csi, connect_v4l2
from edgekit.sources.config import CaptureConfig
from edgekit.sources.connection import TICK_S, Connection, RefusedError
from edgekit.sources.frames import Decoded, Frame, prepare_decoder
from edgekit.sources.streams import OPEN_TIMEOUT_S, StreamConnection

POLL_S = 0.2
BACK_OFF_S = (0.25, 4.0)
KEYFRAME_WAIT_S = 20.0
"""Packets may come for this long without giving a picture: the next keyframe may be far off."""


class Outage(NamedTuple):
    cause: str


class LiveSource:
    """Iterating yields frames, an `Outage` for each failure, and None every `POLL_S` while there is neither.

    Times count from `origin_s` on the monotonic clock. A source that refuses the very first attempt (no such
    camera, a wrong password) raises; after that it is tried for ever.
    """

    def __init__(self, source: str, capture: CaptureConfig | None = None, *, threads: int = 1) -> None:
        self.name = public_name(source)
        self.origin_s = time.monotonic()
        self.frames = 0
        self.dropped = 0
        """Frames that a newer one overtook."""
        self._source, self._capture, self._threads = source, capture or CaptureConfig(), threads
        self._last_s = 0.0

    def __iter__(self) -> Generator[Frame | Outage | None, None, None]:
        pause_s, first = BACK_OFF_S[0], True
        while True:
            began_s, frames_before = time.monotonic(), self.frames
            try:
                with closing(self._connect()) as connection:
                    connection.start()
                    yield from self._play(connection)
                return
            except InputError as error:
                if first and isinstance(error, RefusedError):
                    raise InputError(f"{self.name}: {error}") from None
                cause = str(error)
            yield Outage(cause)
            if self.frames > frames_before and time.monotonic() - began_s > BACK_OFF_S[1]:
                pause_s = BACK_OFF_S[0]
            resume_s = time.monotonic() + pause_s
            while (left_s := resume_s - time.monotonic()) > 0:
                time.sleep(min(left_s, POLL_S))
                yield None
            pause_s, first = min(2 * pause_s, BACK_OFF_S[1]), False

    def _connect(self) -> Connection:
        if device := camera_device(self._source):
            return connect_v4l2(device, self._capture)
        if (connector := csi_connector(self._source)) is not None:
            return connect_csi(connector, self._capture)
        return StreamConnection(self._source, self._capture)

    def _play(self, connection: Connection) -> Generator[Frame | None, None, None]:
        opened_s = shown_s = time.monotonic()
        prepared, skipped = False, 0
        while True:
            ended = connection.ended
            packets = connection.take(POLL_S)
            now_s, newest = time.monotonic(), None
            self.dropped, skipped = self.dropped + connection.dropped - skipped, connection.dropped
            if packets and connection.decoder:
                if not prepared:
                    # Each further thread would hold back one more of the few frames that are decoded.
                    prepare_decoder(connection.decoder, 1 if connection.intra_only else self._threads)
                    prepared = True
                newest = self._newest(connection.decoder, packets)
            if newest:
                shown_s = now_s
                yield self._as_frame(newest, connection.pixel_aspect)
            elif ended and connection.played_out:
                return
            elif ended:
                raise ended
            elif connection.heard_s is None and now_s - opened_s > OPEN_TIMEOUT_S + 1:
                raise InputError("no answer in time")
            elif connection.heard_s is not None and now_s - connection.heard_s > self._capture.stall_s:
                raise InputError(f"no frame for {self._capture.stall_s:g} s")
            elif now_s - shown_s > max(KEYFRAME_WAIT_S, self._capture.stall_s):
                raise InputError("its video cannot be decoded")
            else:
                yield None

    def _newest(self, decoder: av.VideoCodecContext, packets: list[av.Packet]) -> av.VideoFrame | None:
        newest = None
        for packet in packets:
            with suppress(av.FFmpegError):  # the next keyframe mends it
                for picture in decoder.decode(packet):
                    self.dropped += newest is not None
                    newest = picture
        return newest

    def _as_frame(self, picture: av.VideoFrame, pixel_aspect: float) -> Frame:
        self.frames += 1
        stamp_s = time.monotonic() if picture.pts is None else picture.pts * TICK_S
        self._last_s = max(stamp_s - self.origin_s, self._last_s + TICK_S)
        return Decoded(picture, self._last_s, self._last_s, pixel_aspect).upright(self._capture.corners)
