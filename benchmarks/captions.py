"""Caption detectors beside PP-OCRv6: accuracy, time on one thread, and size.

Usage: python -m benchmarks.captions COCO
"""

import sys
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import cost_of_edgekit, print_table, race
from edgekit import CaptionDetector
from edgekit.cards import shipped_names
from edgekit_export.captions.inputs import labelled_frames
from edgekit_export.captions.scoring import Scores


def ours(name, backend):
    detector = CaptionDetector(name, backend=backend, threads=1)
    size = len(detector.model.read(f"net.int8.{backend}"))
    return detector.detect, lambda pixels: [caption.box for caption in detector.detect(pixels)], size


def small():
    from rapidocr import RapidOCR

    settings = {"Det.limit_type": "max", "Det.limit_side_len": 640, "Det.unclip_ratio": 1.0}
    settings |= {"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"}
    engine = RapidOCR(params=settings)

    def detect(pixels):
        return engine(pixels, use_cls=False, use_rec=False).boxes

    def boxes(pixels):
        found = detect(pixels)
        return (
            [] if found is None else [(*corners.min(axis=0), *np.ptp(corners, axis=0)) for corners in found]
        )

    return detect, boxes, len(files("rapidocr").joinpath("models/PP-OCRv6_det_small.onnx").read_bytes())


def tiny(frames):
    """faster-paddle cannot detect without reading, so it is timed on blank frames, where it reads nothing."""
    from faster_paddle import OcrEngine

    engine = OcrEngine("tiny", threads=1, det_max_side=640)

    def bitmap(pixels):
        return cv2.imencode(".bmp", pixels)[1].tobytes()

    blanks = {pixels.shape: bitmap(np.zeros_like(pixels)) for pixels in frames}

    def boxes(pixels):
        found = engine.ocr(bitmap(pixels))["bounds"].values()
        corners = [(line["topLeftCoord"], line["bottomRightCoord"]) for line in found]
        return [(*first, *np.subtract(last, first)) for first, last in corners]

    return lambda pixels: engine.ocr(blanks[pixels.shape]), boxes, None


def main(labels):
    cv2.setNumThreads(1)
    paths, frames = zip(*labelled_frames(labels), strict=True)
    pictures = [frame.pixels for frame in frames]
    sizes = [(320, 180), (1280, 720), (1920, 1080), (3840, 2160)]
    resized = {size: [cv2.resize(pixels, size) for pixels in pictures[2:8]] for size in sizes}
    rivals = {
        f"{name}, {backend}": ours(name, backend)
        for name in shipped_names("captions")
        for backend in ("onnx", "tflite")
    }
    rivals["PP-OCRv6 small"] = small()
    rivals["PP-OCRv6 tiny"] = tiny([*pictures, *(group[0] for group in resized.values())])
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

    by_size = {size: race(calls, group, rounds=1) for size, group in resized.items()}
    header = ["ms at", *(f"{width}×{height}" for width, height in sizes)]
    print_table(header, ([name, *(times[name] for times in by_size.values())] for name in calls))

    costs = {len(group): cost_of_edgekit("captions", *group) for group in (paths[:1], paths, paths * 10)}
    print_table(
        ["`edgekit captions`, files", "s", "Peak MB"], ([n, c.wall_s, c.peak_mb] for n, c in costs.items())
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
