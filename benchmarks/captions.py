"""Caption detectors beside PP-OCRv6: accuracy, time on one thread, and size.

Usage: python -m benchmarks.captions COCO
"""

import sys
from pathlib import Path

import cv2

from benchmarks.measure import print_table, race
from benchmarks.peers import small, tiny
from edgekit import CaptionDetector
from edgekit.cards import shipped_names
from edgekit_export.captions.inputs import labelled_frames
from edgekit_export.captions.scoring import Scores


def ours(name, backend):
    detector = CaptionDetector(name, backend=backend, threads=1)
    size = len(detector.model.read(f"net.int8.{backend}"))
    return detector.detect, lambda pixels: [caption.box for caption in detector.detect(pixels)], size


def main(labels):
    cv2.setNumThreads(1)
    frames = [frame for _, frame in labelled_frames(labels)]
    pictures = [frame.pixels for frame in frames]
    rivals = {
        f"{name}, {backend}": ours(name, backend)
        for name in shipped_names("captions")
        for backend in ("onnx", "tflite")
    }
    rivals["PP-OCRv6 small"] = small()
    rivals["PP-OCRv6 tiny"] = tiny(pictures)
    calls = {name: rival[0] for name, rival in rivals.items()}
    times_ms, rows = race(calls, pictures, rounds=3), []
    for name, (_, boxes, size) in rivals.items():
        scores = Scores()
        for frame in frames:
            scores.add(frame, boxes(frame.pixels))
        ratios = [times_ms[f"PP-OCRv6 {peer}"] / times_ms[name] for peer in ("small", "tiny")]
        rows.append(
            [name, *list(scores.summary().values())[1:], times_ms[name], *ratios, size / 1e6 if size else "–"]
        )
    accuracy = ["Precision", "Recall", "F", "F, caption frames", "False per free frame"]
    print_table(["Detector", *accuracy, "ms", "× small", "× tiny", "MB"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
