"""RTSP, HTTP and other network streams."""

import ssl
from collections.abc import Generator

import av
from av.stream import Discard

from edgekit.errors import InputError
from edgekit.sources.addresses import STREAM_SCHEMES, escaped
from edgekit.sources.config import CaptureConfig
from edgekit.sources.connection import Connection, RefusedError
from edgekit.sources.frames import ANY_METADATA, FOLLOW_PROGRAMME, pixel_aspect

OPEN_TIMEOUT_S = 8.0


class StreamConnection(Connection):
    def __init__(self, url: str, capture: CaptureConfig) -> None:
        super().__init__()
        self._url, self._capture = escaped(url), capture
        scheme = self._url.partition(":")[0]
        if scheme not in STREAM_SCHEMES:
            raise RefusedError(
                f"{scheme}:// is not a kind of stream; use one of: {', '.join(STREAM_SCHEMES)}"
            )
        self.paced = scheme.startswith("http")

    def _packets(self) -> Generator[av.Packet, None, None]:
        options = {
            **FOLLOW_PROGRAMME,
            "rtsp_transport": self._capture.transport,
            "allowed_media_types": "video",
            "analyzeduration": "500000",
            "tls_verify": str(int(self._capture.verify_tls)),
            # A playlist must not be able to name a file on this device.
            "protocol_whitelist": ",".join([*STREAM_SCHEMES, "tls", "rtp", "crypto", "httpproxy"]),
        }
        # PyAV's own TLS library does not know where this system keeps its authorities.
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
        timeouts_s = OPEN_TIMEOUT_S, self._capture.stall_s + 1
        try:
            with av.open(self._url, options=options, timeout=timeouts_s, **ANY_METADATA) as container:
                yield from self._video_of(container)
        # PyAV's errors hold the address, password and all, so only their cause is passed on.
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            raise RefusedError("access was refused; check the user name and password") from None
        except av.ExitError:
            raise InputError("no answer in time") from None
        except (av.FFmpegError, OSError) as error:
            untrusted = (
                "ca_file" in options and self._url.partition(":")[0].endswith("s") and error.errno == 5
            )
            hint = "; if its certificate is self-signed, see capture.verify_tls" if untrusted else ""
            raise InputError(f"{error.strerror}{hint}") from None

    def _video_of(self, container: av.container.InputContainer) -> Generator[av.Packet, None, None]:
        videos = [stream for stream in container.streams.video if stream.codec_context]
        if not videos:
            raise InputError("there is no video in this stream")
        video = max(videos, key=lambda stream: stream.codec_context.height)
        for stream in container.streams:
            if stream is not video:
                stream.discard = Discard.all  # or HLS would download every variant
        self.decoder, self.pixel_aspect = video.codec_context, pixel_aspect(video)
        first_s = last_s = None
        # Packets of every stream come through here, so that sound alone cannot keep a closed one reading.
        for packet in container.demux():
            if self._closed.is_set():
                return
            if packet.size and packet.stream is video:
                last_s = float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)
                first_s = last_s if first_s is None else first_s
                yield packet
        if self.paced and container.duration and first_s is not None and last_s is not None:
            self.played_out = last_s - first_s > container.duration / av.time_base - 2
