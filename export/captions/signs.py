"""Model-labels the text in background photos, with a general text detector.

Signs teach the net what is no caption. Some photos carry a real overlay, such as a photographer's name,
which must not be taught as a sign; level text along the top or bottom edge is therefore marked doubtful.
"""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgekit.pictures import read_picture

_EDGE_SHARE = 0.13
_LEVEL_SLOPE = 0.025


def _may_be_overlay(corners: np.ndarray, height: int) -> bool:
    run, rise = corners[1] - corners[0]
    middle = corners[:, 1].mean() / height
    return bool(abs(rise) <= _LEVEL_SLOPE * abs(run) and not _EDGE_SHARE < middle < 1 - _EDGE_SHARE)


def label_signs(paths: Sequence[str], output: Path, advance: Callable[[float], None]) -> int:
    """Writes a COCO file whose one category is `scene_text`. Returns the number of boxes."""
    from rapidocr import RapidOCR

    settings = {"limit_type": "max", "limit_side_len": 640, "unclip_ratio": 1.0}
    finder: Any = RapidOCR(
        params={"Global.log_level": "error"} | {f"Det.{k}": v for k, v in settings.items()}
    )
    images, annotations = [], []
    for index, path in enumerate(paths):
        pixels = read_picture(path).pixels
        images.append({"id": index, "file_name": os.path.relpath(path, output.parent)})
        found = finder(pixels, use_cls=False, use_rec=False).boxes
        for corners in () if found is None else np.asarray(found, np.float32):
            doubtful = _may_be_overlay(corners, len(pixels))
            box = cv2.boundingRect(corners)
            annotations.append({"image_id": index, "category_id": 1, "bbox": box, "iscrowd": int(doubtful)})
        advance(index + 1)
    categories = [{"id": 1, "name": "scene_text"}]
    output.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return len(annotations)
