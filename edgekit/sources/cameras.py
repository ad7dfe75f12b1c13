"""V4L2 and CSI cameras, each read through a child process that can be killed when it hangs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from io import BufferedReader
from pathlib import Path
from typing import cast

import av

from edgekit.errors import InputError
from edgekit.sources import relay
from edgekit.sources.config import CaptureConfig
from edgekit.sources.connection import Connection, RefusedError
from edgekit.sources.frames import Size

CSI_SIZE, CSI_FPS = (1280, 720), 30.0
CSI_WIDTH_STEP_PX = 128
"""rpicam-vid pads its rows at any other width."""


class ChildConnection(Connection):
    """Reads bare YUV 4:2:0 frames of `size` from a program or, without a size, the packets of `relay`."""

    def __init__(self, command: list[str], size: Size | None = None) -> None:
        super().__init__()
        self._size = size
        # In a session of its own, so that Ctrl-C reaches only us and its helpers can be killed with it.
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._last_words: deque[bytes] = deque([b""], maxlen=1)
        self._listener = threading.Thread(target=self._listen, name="edgekit-capture-log", daemon=True)
        self._listener.start()

    def close(self) -> None:
        super().close()
        # A chance to hand the sensor back in good order, and then no more asking.
        for number, patience_s in ((signal.SIGTERM, 0.5), (signal.SIGKILL, 2.0)):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._child.pid, number)
                self._child.wait(patience_s)

    def _listen(self) -> None:
        with cast(BufferedReader, self._child.stderr) as log:
            while line := log.readline(300):
                if line.strip():
                    self._last_words.append(line.strip())

    def _packets(self) -> Generator[av.Packet, None, None]:
        with cast(BufferedReader, self._child.stdout) as pipe:
            if self._size:
                yield from self._read(pipe, "rawvideo", *self._size, "yuv420p")
            elif header := pipe.readline():
                yield from self._read(pipe, *json.loads(header))
        self._listener.join(1.0)
        raise InputError(self._last_words[0].decode(errors="replace") or "the camera stopped")

    def _read(
        self, pipe: BufferedReader, codec: str, width: int, height: int, pixel_format: str | None
    ) -> Generator[av.Packet, None, None]:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
        if codec == "rawvideo" and pixel_format:
            decoder.width, decoder.height, decoder.pix_fmt = width, height, pixel_format
        self.decoder = decoder
        size_bytes, is_keyframe = width * height * 3 // 2, True
        while True:
            if not self._size:
                if len(prefix := pipe.read(relay.PREFIX.size)) < relay.PREFIX.size:
                    return
                size_bytes, is_keyframe = relay.PREFIX.unpack(prefix)
            packet = av.Packet(size_bytes)
            if pipe.readinto(packet) < size_bytes:
                return
            packet.is_keyframe = is_keyframe
            yield packet


def connect_v4l2(device: str, capture: CaptureConfig) -> Connection:
    if not Path(device).exists():
        raise RefusedError("no such camera; `v4l2-ctl --list-devices` lists them")
    if not os.access(device, os.R_OK | os.W_OK):
        raise RefusedError("permission denied; add this user to the group 'video'")
    options = {
        "video_size": capture.size and "{}x{}".format(*capture.size),
        "framerate": capture.fps and str(_as_fraction(capture.fps)),
        "input_format": capture.format,
    }
    given = json.dumps({name: value for name, value in options.items() if value})
    return ChildConnection([sys.executable, relay.__file__, device, given])


def connect_csi(connector: int, capture: CaptureConfig) -> Connection:
    width, height = size = capture.size or CSI_SIZE
    fps = capture.fps or CSI_FPS
    if width % CSI_WIDTH_STEP_PX or height % 2:
        raise RefusedError(
            f"capture.size needs a width that is a multiple of {CSI_WIDTH_STEP_PX} and an even height,"
            " such as [1280, 720] or [1920, 1080]"
        )
    if shutil.which("rpicam-vid"):
        command = (
            f"rpicam-vid --camera {connector} --width {width} --height {height} --framerate {fps:g}"
            " --codec yuv420 --timeout 0 --nopreview --verbose 0 --flush --output -"
        )
    elif shutil.which("gst-launch-1.0"):
        rate, sides = _as_fraction(fps), f"width={width},height={height}"
        # Argus prints on standard output, so the frames go out on a descriptor that it does not know.
        pipeline = (
            f"nvarguscamerasrc sensor-id={connector}"
            f" ! video/x-raw(memory:NVMM),{sides},framerate={rate.numerator}/{rate.denominator}"
            f" ! nvvidconv ! video/x-raw,format=I420,{sides} ! fdsink fd=3 sync=false"
        )
        return ChildConnection(
            ["/bin/sh", "-c", 'exec "$@" 3>&1 1>&2', "sh", "gst-launch-1.0", "-q", *pipeline.split()], size
        )
    else:
        raise RefusedError("a CSI camera needs rpicam-vid (Raspberry Pi) or gst-launch-1.0 (Jetson)")
    return ChildConnection(command.split(), size)


def _as_fraction(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(1001)
