"""Lines of a character or two, which give a detector too little to go on.

In video they give themselves away by appearing and holding still. The detector is then shown the spot several
times in a row, which makes a line of ordinary length if it is text.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edgekit.boxes import Box, cut, scale_box, widened
from edgekit.sources.frames import Frame, Size
from edgekit.tracking.gate import new_strokes

if TYPE_CHECKING:
    from edgekit.captions.detector import CaptionDetector

MAX_ASPECT = 4.0
HEIGHTS = 0.018, 0.13
"""The least and the most, as shares of the frame's height."""
_STRIP = 0.32
"""The share of the frame's width, around its middle, that is searched. Subtitles are centred."""


def is_short(box: Box, size: Size) -> bool:
    return 0.56 * box[3] < box[2] < MAX_ASPECT * box[3] and HEIGHTS[0] < box[3] / size[1] < HEIGHTS[1]


def is_centred(box: Box, size: Size) -> bool:
    return abs(box[0] + box[2] / 2 - size[0] / 2) < 0.8 * box[3]


def find_spots(frame: Frame, now: np.ndarray, previous: np.ndarray, earlier: np.ndarray) -> list[Box]:
    """Small, centred patches of strokes that `earlier` lacks. The pictures are grey, and of one size."""
    height, width = now.shape
    left = int(width * (1 - _STRIP) / 2)
    now, previous, earlier = (picture[:, left : width - left] for picture in (now, previous, earlier))
    strokes = new_strokes(now, previous, cv2.absdiff(now, earlier), level=50)
    if cv2.countNonZero(strokes) < 20:
        return []
    reach = max(3, height // 40) | 1
    joined = cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, np.ones((reach // 2 | 1, reach), np.uint8))
    spots = []
    for contour in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, across, down = cv2.boundingRect(contour)
        box = scale_box((left + x, y, across, down), frame.size[0] / width, frame.size[1] / height)
        if (
            is_short(box, frame.size)
            and is_centred(box, frame.size)
            and cut(strokes, (x, y, across, down)).mean() > 55
        ):
            spots.append(box)
    return spots


def second_look(detector: "CaptionDetector", frame: Frame, boxes: Sequence[Box]) -> list[float]:
    """The detector's score for each box, when what is in it is repeated along its row."""
    size = detector.working_size(*frame.size)
    image = frame.bgr(size)
    small = [scale_box(box, size[0] / frame.size[0], size[1] / frame.size[1]) for box in boxes]
    for box in small:
        x, y, width, height = tile = widened(box, 0.06, 0.12, size)
        reach = max(2 * width, 4 * height)
        columns = np.arange(max(0, x - reach), min(size[0], x + width + reach))
        image[y : y + height, columns] = cut(image, tile)[:, (columns - x) % width]
    found = detector.detect(image)

    def covers(line: Box, box: Box) -> bool:
        x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
        return (
            0 < x - line[0] < line[2]
            and abs(y - line[1] - line[3] / 2) < 0.4 * box[3]
            and line[2] > 2 * box[2]
        )

    return [max((line.score for line in found if covers(line.box, box)), default=0.0) for box in small]
