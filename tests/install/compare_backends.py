"""Compares the shipped models on tflite-runtime with the same on onnxruntime."""

import sys

import cv2
import numpy as np

from edgekit import CaptionDetector, LineDetector, StyleEncoder
from edgekit.boxes import ious
from edgekit.cards import shipped_names

picture = cv2.resize(np.random.default_rng(0).integers(40, 160, (5, 8, 3), dtype=np.uint8), (960, 540))
for colour, thickness in (((0, 0, 0), 6), ((255, 255, 255), 2)):
    cv2.putText(picture, "The same on both back ends", (220, 490), 0, 1.2, colour, thickness, cv2.LINE_AA)

for name in shipped_names("captions"):
    first, second = (
        [c.box for c in CaptionDetector(name, backend=b).detect(picture)] for b in ("onnx", "tflite")
    )
    assert first and (ious(first, second).max(axis=1) > 0.8).all(), (name, first, second)
for name in shipped_names("style"):
    codes = [list(StyleEncoder(name, backend=backend).encode(picture)) for backend in ("onnx", "tflite")]
    assert np.abs(np.subtract(*codes)).mean() < 2, (name, codes)

page = cv2.circle(np.full((900, 1400, 3), 255, np.uint8), (300, 400), 25, (0, 0, 0), 2)
for name in shipped_names("lines"):
    first, second = ([o.box for o in LineDetector(name, backend=b).detect(page)] for b in ("onnx", "tflite"))
    assert first and ious(first, second).max() > 0.8, (name, first, second)

assert "tflite_runtime" in sys.modules and "ai_edge_litert" not in sys.modules
print(f"tflite-runtime agrees with onnxruntime, under numpy {np.__version__} and OpenCV {cv2.__version__}")
