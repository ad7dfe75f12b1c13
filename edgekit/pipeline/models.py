"""The models of a run, and the fields that they give a record."""

import hashlib
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from edgekit.boxes import Box, cut, thickness, widened
from edgekit.captions.detector import CaptionDetector
from edgekit.cards import Model
from edgekit.config import Config
from edgekit.lines.detector import LineDetector
from edgekit.lines.hbop import HbopExtractor
from edgekit.reading import reader
from edgekit.records import FoundObject
from edgekit.scaling import resized
from edgekit.sources.frames import Size
from edgekit.style.encoder import StyleEncoder
from edgekit.tracking.regions import Regions

Fields = dict[str, Any]

THUMBNAIL_PX = 256
CROP_THICKNESS_PX, CROP_LENGTH_PX = 32, 1600
JPEG_QUALITY = 70
THUMBNAIL_BYTES, CROP_BYTES = 7500, 3500
"""These keep an hour of television within what the store promises to write to an SD card."""


class Models:
    """For one thread at a time, except that `reader` and `find_objects` may be used from another."""

    def __init__(self, config: Config, style: Model, line_reader: reader.LineReader | None) -> None:
        # These nets take a millisecond or two, so threads are better spent on decoding and reading.
        self.encoder = StyleEncoder(style, backend=config.backend, threads=1)
        self.detector = (
            CaptionDetector(config.captions.model, backend=config.backend, threads=1)
            if config.captions.enabled
            else None
        )
        self._hbop = HbopExtractor(backend=config.backend)
        self.lines = (
            LineDetector(config.lines.model, backend=config.backend, threads=1)
            if config.lines.model
            else None
        )
        self.regions = Regions(config.captions.watch, config.captions.ignore)
        self.reader, self._dictionary = line_reader, config.reading.dictionary
        self.corners = config.capture.corners

    @property
    def recipe(self) -> str:
        """Stands for all that changes a file's records: a file is run again only when this differs."""
        parts = (
            self.encoder.model.identity,
            self.detector and self.detector.model.identity,
            self.reader and self.reader.path.name,
            # By its content, since a dictionary is corrected in place.
            self.reader and self._dictionary and Path(self._dictionary).read_bytes(),
            self.lines and self.lines.model.identity,
            self.regions,
            self.corners,
        )
        return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]

    def describe_caption(self, image: np.ndarray, box: Box) -> Fields:
        """The style code and crop of a line in a picture."""
        crop = cut(image, widened(box, 0.15, 0.15, (image.shape[1], image.shape[0])))
        scale = min(CROP_THICKNESS_PX / thickness(box), CROP_LENGTH_PX / max(crop.shape))
        return {"code": self.encoder.encode(crop), "picture": _as_jpeg(crop, scale, CROP_BYTES)}

    def describe_view(self, image: np.ndarray) -> Fields:
        """The style code and thumbnail of a shot or picture."""
        return {
            "code": self.encoder.encode(image),
            "picture": _as_jpeg(image, THUMBNAIL_PX / max(image.shape), THUMBNAIL_BYTES),
        }

    def describe_lines(self, image: np.ndarray) -> Fields:
        return {"hbop": self._hbop.encode(image)}

    def find_objects(self, image: np.ndarray, original: Size) -> Fields:
        """What the line-art detector finds, if there is one, in pixels of the `original`."""
        if not self.lines:
            return {}
        found = self.lines.detect(image, original=original)
        return {"objects": tuple(FoundObject(one.label, one.box, one.score) for one in found)}


def load_reader(config: Config) -> reader.LineReader | None:
    """The reader, unless it is switched off, or not asked for and not installed."""
    reading = config.reading
    wanted = (reading.model or reader.is_installed()) if reading.enabled is None else reading.enabled
    return (
        reader.LineReader(reading.model, reading.dictionary) if wanted and config.captions.enabled else None
    )


def _as_jpeg(image: np.ndarray, scale: float, max_bytes: int) -> bytes:
    scale = min(scale, 1)
    settings = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    while True:
        size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
        jpeg = cv2.imencode(".jpg", resized(image, size), settings)[1].tobytes()
        if len(jpeg) <= max_bytes:
            return jpeg
        scale *= 0.95 * (max_bytes / len(jpeg)) ** 0.5
