"""One frame of video, upright and with square pixels.

A frame stays in the decoder's YUV planes. Most frames are only ever looked at in grey, so colour is made on
demand, for the size or the part that is wanted.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import av
import cv2
import numpy as np

from edgekit.boxes import Box
from edgekit.scaling import resized
from edgekit.sources.hdr import in_ordinary_colours

MAX_FRAME_PIXELS = 8192 * 4320
TRACKING_PIXELS = 1_000_000
"""Frames are tracked at no more than this: 720p whole, 1080p at half size."""

# Before version 19, PyAV refuses a video whose title is not UTF-8, unless it is told otherwise.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)

FOLLOW_PROGRAMME = {"merge_pmt_versions": "1"}
"""A broadcast may move its video to another PID, which FFmpeg would otherwise take for a new stream."""
# One set of options goes to every kind of file and stream, and each takes those that it knows.
warnings.filterwarnings("ignore", message=r"The \w+ did not use these options")

Size = tuple[int, int]
Corners = Sequence[tuple[float, float]]

_PLANAR = frozenset(f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444))
# FFmpeg's AVColorSpace and AVColorRange. An unspecified transfer curve has the same number.
_BT709, _UNSPECIFIED, _BT2020 = 1, 2, 9
_FULL_RANGE = 2
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


@cache
def _yuv_to_bgr(space: int, full_range: bool) -> np.ndarray:
    red, blue = {_BT709: (0.2126, 0.0722), _BT2020: (0.2627, 0.0593)}.get(space, (0.299, 0.114))
    green = 1 - red - blue
    from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array([[1, from_u, 0], [1, -from_u * blue / green, -from_v * red / green], [1, 0, from_v]])
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    return np.c_[matrix, -matrix @ [0 if full_range else 16, 128, 128]].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Frame:
    """Shows from `time_s` until the next frame or, if it is the last, until `end_s`."""

    time_s: float
    end_s: float
    planes: Sequence[np.ndarray]
    """Y, U and V. U and V may be smaller."""
    to_bgr: np.ndarray
    transfer: int = _UNSPECIFIED
    after_loss: bool = False
    """A stretch before it was lost to damage, so the frame before it showed only until its own `end_s`."""

    @property
    def size(self) -> Size:
        height, width = self.planes[0].shape
        return width, height

    @cached_property
    def grey(self) -> np.ndarray:
        """Brightness at tracking size. It is a copy, so keeping it does not pin the decoder's buffers."""
        width, height = self.size
        step = int(np.ceil(np.sqrt(width * height / TRACKING_PIXELS)))
        if step == 1:
            return self.planes[0].copy()
        return resized(self.planes[0], (max(1, width // step), max(1, height // step)))

    def bgr(self, size: Size | None = None) -> np.ndarray:
        size = size or self.size
        small_enough = size[0] <= self.grey.shape[1] and size[1] <= self.grey.shape[0]
        planes = [self.grey if small_enough else self.planes[0], *self.planes[1:]]
        return self._coloured([resized(plane, size) for plane in planes])

    def crop(self, box: Box) -> np.ndarray:
        """A part of the frame, in BGR at full size. The box must lie inside the frame."""
        x, y, width, height = box
        parts = []
        for plane in self.planes:
            down, across = np.divide(plane.shape, self.planes[0].shape)
            rows = slice(int(y * down), int(np.ceil((y + height) * down)))
            columns = slice(int(x * across), int(np.ceil((x + width) * across)))
            parts.append(cv2.resize(plane[rows, columns], (width, height)))
        return self._coloured(parts)

    def _coloured(self, planes: list[np.ndarray]) -> np.ndarray:
        return in_ordinary_colours(cv2.transform(cv2.merge(planes), self.to_bgr), self.transfer)


@dataclass(frozen=True)
class Decoded:
    """A frame as it left the decoder. A live source drops most of these unseen, so they cost nothing yet."""

    picture: av.VideoFrame
    time_s: float
    end_s: float
    pixel_aspect: float = 1.0
    after_loss: bool = False

    def upright(self, corners: Corners | None = None) -> Frame:
        picture = self.picture
        turn = _TURNS.get(round(picture.rotation / 90) * 90 % 360)
        if picture.format.name not in _PLANAR:
            picture = picture.reformat(format="yuv420p")
        planes = [
            np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
            for plane in picture.planes
        ]
        if abs(self.pixel_aspect - 1) > 0.01:
            planes = [
                cv2.resize(plane, (max(1, round(plane.shape[1] * self.pixel_aspect)), plane.shape[0]))
                for plane in planes
            ]
        if turn is not None:
            planes = [cv2.rotate(plane, turn) for plane in planes]
        if corners:
            planes = [rectified(plane, corners) for plane in planes]
        space = picture.colorspace
        if space == _UNSPECIFIED and self.picture.format.name in _PLANAR and picture.height > 576:
            space = _BT709  # as players assume of untagged HD video
        full_range = picture.color_range == _FULL_RANGE or picture.format.name.startswith("yuvj")
        to_bgr = _yuv_to_bgr(space, full_range)
        return Frame(self.time_s, self.end_s, planes, to_bgr, self.picture.color_trc, self.after_loss)


def rectified(image: np.ndarray, corners: Corners) -> np.ndarray:
    """Cuts out a filmed screen and squares it. Corners are fractions, clockwise from the top left."""
    points = np.array(corners, np.float32) * np.array(image.shape[1::-1], np.float32)
    top, right, bottom, left = np.linalg.norm(points - np.roll(points, -1, axis=0), axis=1)
    width, height = max(1, round(max(top, bottom))), max(1, round(max(left, right)))
    square = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    warp = cv2.getPerspectiveTransform(points - 0.5, square - 0.5)
    return cv2.warpPerspective(image, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)


def prepare_decoder(context: av.VideoCodecContext, threads: int) -> None:
    context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    # Each thread holds frames of its own, and beyond three the tracker could not keep up anyway.
    context.thread_count = min(threads, 3)
    context.thread_type = "AUTO"


def pixel_aspect(stream: av.VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if 0.25 <= aspect <= 4 else 1.0
