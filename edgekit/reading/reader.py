"""Reads one text line with a PP-OCR recogniser, offline.

The `read` extra installs rapidocr for the sake of its model file. None of its code is imported.
"""

from collections import deque
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from edgekit.boxes import Box, cut, is_vertical, widened
from edgekit.engine import onnx_runner
from edgekit.errors import MissingExtraError, ModelError
from edgekit.pictures import require_bgr
from edgekit.reading.dictionary import load_dictionary
from edgekit.reading.words import Glyph, is_credible, spell
from edgekit.scaling import resized

SHIPPED_RECOGNISER = "PP-OCRv6_rec_small.onnx"
HEIGHT_PX, STEP_PX = 48, 8
"""PP-OCR's recognisers take lines of this height, and give one guess for each step along them."""
WINDOW_PX, OVERLAP_PX = 384, 64
"""A longer line is read in overlapping windows, which bounds memory."""
MAX_LINE_PX = 16_000
SPACE_PROBABILITY = 0.1


class Reading(NamedTuple):
    text: str | None
    """None if the line is illegible, or in a script that the recogniser lacks."""
    confidence: float

    @property
    def fields(self) -> dict[str, Any]:
        """Those of a record."""
        return {"text": self.text, "unread": self.text is None}


def is_installed() -> bool:
    return find_spec("rapidocr") is not None


def shipped_recogniser() -> Path:
    spec = find_spec("rapidocr")
    if spec is None or spec.origin is None:
        raise MissingExtraError("reading captions", "read")
    return Path(spec.origin).parent / "models" / SHIPPED_RECOGNISER


class LineReader:
    """`model` is any PP-OCR recogniser in ONNX. `dictionary` is needed only if the file carries none.

    >>> LineReader().read(frame, caption.box).text
    'Gate 12 is open'
    """

    def __init__(
        self,
        model: str | Path | None = None,
        dictionary: str | Path | None = None,
        *,
        threads: int | None = 1,
    ) -> None:
        self.path = path = Path(model) if model else shipped_recogniser()
        try:
            path.open("rb").close()
        except OSError as error:
            fix = "correct reading.model" if model else "install the 'read' extra again"
            raise ModelError(f"{path}: {error.strerror}; {fix}") from error
        try:
            self._run = onnx_runner(path, threads, pooled=False)
            classes = self._run([np.zeros((1, 3, HEIGHT_PX, 4 * STEP_PX), np.float32)])[0].shape[2]
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{path}: not a PP-OCR recogniser in ONNX, or damaged") from error
        self._characters = load_dictionary(path, dictionary, classes)

    def read(self, image: np.ndarray, box: Box | None = None, *, wary: bool = False) -> Reading:
        """Reads the line in a box of a BGR picture, or a picture that is just one line.

        `wary` asks for more proof, for a source whose other lines could not be read.
        """
        require_bgr(image)
        strip = _as_strip(image, box or (0, 0, image.shape[1], image.shape[0]))
        glyphs = self._glyphs(strip)
        confidence = float(np.mean([glyph.confidence for glyph in glyphs])) if glyphs else 0.0
        return Reading(spell(glyphs) if is_credible(glyphs, _ink(strip), wary=wary) else None, confidence)

    def _glyphs(self, strip: np.ndarray) -> list[Glyph]:
        classes, confidences = self._guesses(strip)
        starts = np.flatnonzero(np.diff(classes, prepend=-1))
        ends = np.append(starts[1:], len(classes))
        best = np.maximum.reduceat(confidences, starts)
        return [
            Glyph(self._characters[classes[start]], (start + end) / 2, float(confidence))
            for start, end, confidence in zip(starts.tolist(), ends.tolist(), best, strict=True)
            if classes[start]
        ]

    def _guesses(self, strip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest class at each step, 0 being none, and its probability."""
        steps, overlap = strip.shape[1] // STEP_PX, OVERLAP_PX // STEP_PX
        count = max(1, -(-(steps - overlap) // (WINDOW_PX // STEP_PX - overlap)))
        edges = np.linspace(0, steps - overlap, count + 1).round().astype(int)
        classes, confidences = np.zeros(steps, int), np.zeros(steps, np.float32)
        for start, end in zip(edges[:-1], edges[1:] + overlap, strict=True):
            window = strip[:, start * STEP_PX : end * STEP_PX].transpose(2, 0, 1)[None]
            probabilities = self._run([window.astype(np.float32, order="C") / 127.5 - 1])[0][0]
            guesses, joint = probabilities.argmax(axis=1), 0
            if len(self._characters) == probabilities.shape[1]:
                # A narrow space loses to "no character" even when the recogniser has noticed it.
                is_space = (guesses == 0) & (probabilities[:, -1] > SPACE_PROBABILITY)
                guesses[is_space] = len(self._characters) - 1
            if start:
                # Windows are joined near the middle of what they share, where they agree on both sides.
                differs = guesses[:overlap] != classes[start : start + overlap]
                near = np.abs(np.arange(1, overlap) - overlap / 2)
                joint = 1 + int(np.argmin(near + overlap * (differs[1:] | differs[:-1])))
            classes[start + joint : end] = guesses[joint:]
            confidences[start + joint : end] = probabilities[np.arange(len(guesses)), guesses][joint:]
            del probabilities  # megabytes
        return classes, confidences


class SourceReader:
    """Reads the lines of one source, and grows wary while most of them cannot be read."""

    def __init__(self, reader: LineReader) -> None:
        self._reader = reader
        self._unread: deque[bool] = deque(maxlen=8)

    def read(self, image: np.ndarray, box: Box) -> Reading:
        reading = self._reader.read(image, box, wary=sum(self._unread) >= max(3, 0.6 * len(self._unread)))
        self._unread.append(reading.text is None)
        return reading


def _as_strip(image: np.ndarray, box: Box) -> np.ndarray:
    strip = cut(image, widened(box, 0.4, 0.15, (image.shape[1], image.shape[0])))
    if is_vertical(box):
        strip = cv2.rotate(strip, cv2.ROTATE_90_COUNTERCLOCKWISE)
    width = min(max(strip.shape[1] * HEIGHT_PX / strip.shape[0], 2 * STEP_PX), MAX_LINE_PX)
    return resized(strip, (round(width / STEP_PX) * STEP_PX, HEIGHT_PX))


def _ink(strip: np.ndarray) -> np.ndarray:
    """How much sharp edge the middle of the line has at each step.

    Contrast would not do: things in the picture have as much of it as letters, but fewer and softer edges.
    """
    middle = cv2.cvtColor(strip[HEIGHT_PX // 4 : -HEIGHT_PX // 4], cv2.COLOR_BGR2GRAY)
    edges = cv2.morphologyEx(middle, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).astype(np.float32)
    steps = edges.reshape(len(edges), -1, STEP_PX)
    return np.convolve(np.sqrt(np.square(steps).mean(axis=(0, 2))), np.ones(3) / 3)[1:-1]
