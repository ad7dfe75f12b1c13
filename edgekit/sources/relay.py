"""The child process that reads a V4L2 device, and passes its packets on undecoded.

A camera's driver can block a read for good. A process in that state can be killed; a thread cannot.
On standard output it writes one line of JSON about the video, and then each packet behind its `PREFIX`.
"""

import json
import struct
import sys
from contextlib import suppress

import av

PREFIX = struct.Struct("<I?")
"""A packet's size, and whether it is a keyframe."""


def _open(device: str, options: dict[str, str]) -> av.container.InputContainer:
    if "input_format" not in options:
        # Uncompressed, USB 2 carries 1080p at only 5 frames a second.
        with suppress(av.FFmpegError):
            return av.open(device, format="v4l2", options={**options, "input_format": "mjpeg"})
    return av.open(device, format="v4l2", options=options)


def relay(device: str, options: dict[str, str]) -> None:
    output = sys.stdout.buffer
    with _open(device, options) as container:
        video = container.streams.video[0].codec_context
        output.write(json.dumps([video.name, video.width, video.height, video.pix_fmt]).encode() + b"\n")
        for packet in container.demux():
            if packet.size:
                output.write(PREFIX.pack(packet.size, packet.is_keyframe))
                output.write(packet)
                output.flush()


if __name__ == "__main__":
    try:
        relay(sys.argv[1], json.loads(sys.argv[2]))
    except (av.FFmpegError, OSError) as error:
        sys.exit(f"{error.strerror}; check the size, rate and format against `v4l2-ctl --list-formats-ext`")
