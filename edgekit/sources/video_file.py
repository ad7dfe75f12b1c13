"""A video file: every frame, with the time at which a player shows it."""

import os
import queue
import sys
import threading
from collections.abc import Generator, Iterator
from pathlib import Path

import av
from av.stream import Disposition

from edgekit.errors import InputError
from edgekit.sources.frames import (
    ANY_METADATA,
    FOLLOW_PROGRAMME,
    MAX_FRAME_PIXELS,
    Corners,
    Decoded,
    Frame,
    pixel_aspect,
    prepare_decoder,
)
from edgekit.sources.timeline import GAP_S, Stamped, Timeline, without_strays

ENDINGS = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".mts", ".mpg", ".mpeg", ".vob", ".flv"}
    | {".wmv", ".ogv", ".mxf", ".3gp", ".mjpeg", ".mjpg"}
)
"""What counts as a video in a folder. A file that is named itself may have any ending."""
# FFmpeg plays text files as terminal art.
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
# These state their length. FFmpeg guesses that of the others, from what is there.
_FORMATS_WITH_LENGTH = ("mov", "matroska", "flv")
# FFmpeg would give up on a transport stream after 64 KiB of damage.
_OPTIONS = FOLLOW_PROGRAMME | {"resync_size": str(2**31 - 1)}
# Matroska's reader passes over damage without a word. It shows as more bytes between two packets than this.
_MATROSKA_PADDING_BYTES = 4096
_DECODER_DELAY_FRAMES = 24
_LONGEST_KEY_WAIT_S = 10.0


class VideoFile:
    """Iterate over it once. A file that is cut short yields the frames that it has, then raises."""

    def __init__(
        self,
        path: str | Path,
        *,
        corners: Corners | None = None,
        threads: int | None = None,
        read_ahead_px: int = 4_000_000,
    ) -> None:
        self.name = str(path)
        self._damaged_packets, self._lost_s = 0, 0.0
        self._corners, self._read_ahead_px = corners, read_ahead_px
        self._container = _open(Path(path), self.name)
        streams = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        streams.sort(key=_merit, reverse=True)
        problem = None
        if not streams or self._container.format.name in _TEXT_FORMATS:
            problem = "there is no video in this file"
        elif streams[0].codec_context is None:
            problem = "its video is in a codec that cannot be decoded"
        elif (video := streams[0].codec_context).width * video.height > MAX_FRAME_PIXELS:
            problem = f"{video.width} × {video.height} is above the limit of 8192 × 4320 pixels"
        if problem:
            self._container.close()
            raise InputError(f"{self.name}: {problem}")
        self._stream = streams[0]
        # One core is left for the consumer.
        prepare_decoder(self._stream.codec_context, max(1, (threads or os.cpu_count() or 1) - 1))
        self._origin_s = max(self._container.start_time or 0, 0) / av.time_base
        self.duration_s = self._container.duration / av.time_base if self._container.duration else None

    @property
    def damage(self) -> str | None:
        """What has been skipped so far, as a line for the user."""
        if self._lost_s:
            return f"{self.name}: skipped {self._lost_s:.1f} s that are damaged"
        return (
            f"{self.name}: skipped {self._damaged_packets} damaged frames" if self._damaged_packets else None
        )

    def share_at(self, time_s: float) -> float:
        """How much of the file lies before a time, from 0 to 1."""
        return min(1, time_s / self.duration_s) if self.duration_s else 0

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Generator[Frame, None, None]:
        """Decodes a few frames ahead on another thread."""
        pixels = max(1, self._stream.codec_context.width * self._stream.codec_context.height)
        ready: queue.Queue[Frame | Exception | None] = queue.Queue(
            min(32, max(1, self._read_ahead_px // pixels))
        )
        abandoned = threading.Event()

        def produce() -> None:
            last: Exception | None = None
            try:
                for decoded in self._decode():
                    if abandoned.is_set():
                        break
                    ready.put(decoded.upright(self._corners))
            except Exception as error:
                last = error
            self.close()
            if not abandoned.is_set():
                ready.put(last)

        decoder = threading.Thread(target=produce, name="edgekit-decoder", daemon=True)
        decoder.start()
        try:
            while (item := ready.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            # While Python exits, the thread is frozen and would never answer.
            if not sys.is_finalizing():
                abandoned.set()
                while not ready.empty():
                    ready.get()
                decoder.join()

    def _decode(self) -> Iterator[Decoded]:
        stream, container = self._stream, self._container
        frame_s = 1 / float(stream.guessed_rate or 25)
        tick_s = float(stream.time_base or 0)
        spliced = bool(container.format.flags & av.format.Flags.ts_discont.value)
        timeline = Timeline(self._origin_s, frame_s, spliced=spliced)
        aspect = pixel_aspect(stream)
        end_s = resumed_s = None
        for picture, stamp_s, near_damage in without_strays(self._stamped(tick_s)):
            # A clean splice begins with a key frame.
            time_s = timeline.place(stamp_s, may_be_loss=near_damage or not picture.key_frame)
            if resumed_s is None and near_damage and end_s is not None and time_s > end_s + GAP_S:
                resumed_s = time_s
            if resumed_s is not None:
                # Until a key frame, pictures are painted over the one from before the loss, caption and all.
                if not picture.key_frame and time_s < resumed_s + _LONGEST_KEY_WAIT_S:
                    continue
                self._lost_s += time_s - (end_s or 0)
            end_s = time_s + ((picture.duration or 0) * tick_s or frame_s)
            yield Decoded(picture, time_s, end_s, aspect, after_loss=resumed_s is not None)
            resumed_s = None

    def _stamped(self, tick_s: float) -> Iterator[Stamped]:
        # AVI stores no presentation times: its frames simply follow one another, slot by slot.
        by_slot = self._container.format.name == "avi"
        first_slot = None
        for picture, near_damage in self._pictures():
            stamp = picture.pts
            if by_slot:
                first_slot = picture.dts if first_slot is None else first_slot
                stamp = None if picture.dts is None or first_slot is None else picture.dts - first_slot
            yield Stamped(picture, None if stamp is None else stamp * tick_s, near_damage)

    def _pictures(self) -> Iterator[tuple[av.VideoFrame, bool]]:
        """Each picture, and whether the file was damaged near it."""
        reached_s, count, cut_short = 0.0, 0, False
        is_matroska, read_to, clean_from = self._container.format.name.startswith("matroska"), None, 0
        try:
            # Sound counts too when judging whether the file is whole, since it may outlast the picture.
            for packet in self._container.demux():
                if packet.size:
                    damaged = cut_short = packet.is_corrupt
                    if is_matroska and packet.pos is not None:
                        damaged |= packet.pos - (read_to or packet.pos) > _MATROSKA_PADDING_BYTES
                        read_to = max(read_to or 0, packet.pos) + packet.size  # laced packets share a pos
                    if damaged:
                        clean_from = count + _DECODER_DELAY_FRAMES
                    stamp = packet.dts if packet.pts is None else packet.pts
                    reached_s = max(
                        reached_s, float(((stamp or 0) + (packet.duration or 0)) * packet.time_base)
                    )
                if packet.stream is self._stream:
                    try:
                        pictures = self._stream.codec_context.decode(packet)
                    except av.FFmpegError:
                        self._damaged_packets += 1
                        clean_from = count + _DECODER_DELAY_FRAMES
                        continue
                    count += len(pictures)
                    yield from ((picture, count < clean_from) for picture in pictures)
        except av.FFmpegError:
            cut_short = True
        if not count:
            raise InputError(f"{self.name}: no frame can be decoded; the file is damaged or cut short")
        if cut_short or reached_s < self._stated_length_s() - 1:
            raise InputError(f"{self.name}: the file is cut short or damaged after {reached_s:.1f} s")

    def _stated_length_s(self) -> float:
        family = self._container.format.name.split(",")[0]
        if family == "avi" and self._stream.frames < 1 << 30:  # what a writer leaves that could not seek back
            return float(self._stream.frames * (self._stream.time_base or 0))
        return self.duration_s or 0 if family in _FORMATS_WITH_LENGTH else 0


def _merit(stream: av.VideoStream) -> tuple[bool, bool, int]:
    """Which of several videos a player would show."""
    video = stream.codec_context
    is_default = bool(stream.disposition & Disposition.default)
    return video is not None, is_default, video.width * video.height if video else 0


def _open(path: Path, name: str) -> av.container.InputContainer:
    try:
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{name}: the file is empty")
        # Without "file:", FFmpeg would take what comes before a colon in the name for a protocol.
        return av.open(f"file:{path}", container_options=_OPTIONS, **ANY_METADATA)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise InputError(f"{name}: not a video, or damaged or cut short ({error.strerror})") from error
