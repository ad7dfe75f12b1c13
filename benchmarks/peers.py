"""What users would run otherwise: PP-OCRv6's two small detectors, and scikit-image."""

from importlib.resources import files

import cv2
import numpy as np

EDGE_BINS = [0, *(2 ** (np.arange(2, 17) / 2) - 1), np.inf]
COLOUR_BINS = [
    [-1, *np.arange(7) / 8, 2],
    [0, 1e-3, *np.arange(1, 9) / 8, 2],
    [0, 1e-3, *np.arange(1, 17) / 16, 2],
]
PATTERNS = [n for n in range(256) if (n ^ (n >> 1 | n << 7 & 255)).bit_count() <= 4]
CLASSES = sorted({min((n >> turn | n << 8 - turn) & 255 for turn in range(8)) for n in PATTERNS})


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


def with_scikit_image(bgr: np.ndarray) -> np.ndarray:
    """The paper's 256 values, as a user of scikit-image would write them."""
    from scipy import ndimage
    from skimage import color, feature, transform

    rgb = bgr[..., ::-1]
    grey = np.rint(rgb @ [0.299, 0.587, 0.114]).astype(np.uint8)
    edges, textures = [], []
    for level in range(5):
        if level:
            half = transform.rescale(grey, 0.5, order=3, mode="edge", anti_aliasing=True, preserve_range=True)
            grey = np.rint(half).astype(np.uint8)
        values = grey.astype(np.int16)
        strength = np.abs(ndimage.convolve(values, [[1, 1, 1], [1, -8, 1], [1, 1, 1]], mode="nearest"))
        edges.append(np.histogram(strength[grey < 255], EDGE_BINS)[0])
        spread = np.maximum(
            ndimage.maximum_filter(values, 3) - values, values - ndimage.minimum_filter(values, 3)
        )
        patterns = feature.local_binary_pattern(grey, 8, 1, "ror").astype(np.uint8)
        textures.append(np.bincount(patterns[spread >= 5], minlength=256)[CLASSES])
    hsv = color.rgb2hsv(rgb)
    hsv[hsv[..., 1:].min(axis=2) < 0.02, 0] = -1
    colours = [np.histogram(hsv[..., channel], bins)[0] for channel, bins in enumerate(COLOUR_BINS)]
    parts = []
    for counts, power, weight in ((edges, 0.35, 1), (textures, 0.6, 1), (colours, 0.15, 0.35)):
        raised = np.concatenate([count / max(1, count.sum()) for count in counts]) ** power
        parts.append(weight * raised / max(np.linalg.norm(raised), 1e-12))
    return np.concatenate(parts)
