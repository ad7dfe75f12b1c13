"""The `[capture]` section of the configuration."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Fraction = Annotated[float, Meta(ge=0, le=1)]
Point = tuple[Fraction, Fraction]
Side = Annotated[int, Meta(ge=16, le=8192)]


class CaptureConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    size: tuple[Side, Side] | None = None
    fps: Annotated[float, Meta(ge=0.1, le=240)] | None = None
    format: Literal["mjpeg", "h264", "yuyv422", "uyvy422", "nv12", "yuv420p", "rgb24", "bgr24"] | None = None
    stall_s: Annotated[float, Meta(ge=0.2, le=3600)] = 5.0
    transport: Literal["tcp", "udp"] = "tcp"
    verify_tls: bool = True
    corners: tuple[Point, Point, Point, Point] | None = None
    """Of a filmed screen, clockwise from its top left."""

    def __post_init__(self) -> None:
        points = self.corners or ()
        for index, (x, y) in enumerate(points):
            (x1, y1), (x2, y2) = points[index - 1], points[index - 2]
            if (x1 - x2) * (y - y1) - (y1 - y2) * (x - x1) < 0.001:
                raise ValueError("list the corners clockwise: top left, top right, bottom right, bottom left")
