"""The style descriptor of Kuriyama (2015) as a graph: edge, texture and colour histograms, then 48 bytes.

"Generating Style Descriptor of Illustrations", IPSJ Journal 56(8). docs/style.md says how its gaps are read.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto

from edgekit.style.encoder import Preparation
from edgekit_export.graphs import GraphBuilder

PREPARATION = Preparation("long_side", 400)
PARTS = (slice(0, 80), slice(80, 220), slice(220, 256))
"""Edge, texture and colour among the 256 values."""

_LEVELS = 5
_FLAT_GREYS = 5
# Interpolated neighbours equal the centre only up to rounding, and that must not set a bit.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Weighting:
    """The values of the paper's section 4.1."""

    edge_power: float = 0.35
    texture_power: float = 0.6
    colour_power: float = 0.15
    colour_weight: float = 0.35


def histograms_graph() -> onnx.ModelProto:
    """From a picture to the 256 shares, before any power."""
    graph = GraphBuilder()
    graph("Concat", *_histograms(graph), axis=1, name="shares")
    return graph.finish({"shares": (np.float32, [1, 256])})


def weighting_graph(weighting: Weighting) -> onnx.ModelProto:
    """From rows of 256 shares to the values that are projected."""
    graph = GraphBuilder()
    shares = graph.input("shares", np.float32, ["pictures", 256])
    _weigh(graph, [graph("Slice", shares, [part.start], [part.stop], [1]) for part in PARTS], weighting)
    return graph.finish({"values": (np.float32, ["pictures", 256])})


def code_graph(
    weighting: Weighting, mean: np.ndarray, matrix: np.ndarray, offset: np.ndarray
) -> onnx.ModelProto:
    """From a picture to its code. `values @ matrix + offset` is the code before rounding."""
    graph = GraphBuilder()
    values = _weigh(graph, _histograms(graph), weighting)
    # Centred values keep the error of int8 weights from shifting the code as a whole.
    levels = graph("Gemm", graph("Sub", values, mean), matrix.T, mean @ matrix + offset, transB=1)
    graph("Cast", graph("Clip", graph("Round", levels), 0.0, 255.0), to=TensorProto.UINT8, name="code")
    return graph.finish({"code": (np.uint8, [1, matrix.shape[1]])})


def _weigh(graph: GraphBuilder, parts: list[str], weighting: Weighting) -> str:
    powers = (weighting.edge_power, weighting.texture_power, weighting.colour_power)
    weighed = []
    for part, power, weight in zip(parts, powers, (1.0, 1.0, weighting.colour_weight), strict=True):
        raised = graph("Pow", part, float(power))
        length = graph("Sqrt", graph("ReduceSum", graph("Mul", raised, raised), [1]))
        weighed.append(graph("Mul", graph("Div", raised, graph("Max", length, 1e-12)), float(weight)))
    return graph("Concat", *weighed, axis=1, name="values")


def _histograms(graph: GraphBuilder) -> list[str]:
    image = graph.input("image", np.uint8, [1, "height", "width", 3])
    bgr = graph("Transpose", graph("Cast", image, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    channels = [graph("Slice", bgr, [index], [index + 1], [1]) for index in range(3)]
    # BT.601 in whole numbers, which float32 adds exactly in any order.
    thousandths = graph("Conv", bgr, np.array([114.0, 587.0, 299.0]).reshape(1, 3, 1, 1), [500.5])
    grey = graph("Floor", graph("Div", thousandths, 1000.0))
    edges, textures = [], []
    for level in range(_LEVELS):
        grey = _halve(graph, grey) if level else grey
        framed = graph("Pad", grey, [0, 0, 1, 1] * 2, mode="edge")
        edges.append(_edge_histogram(graph, grey, framed))
        textures.append(_texture_histogram(graph, framed))
    parts = (edges, textures, _colour_histograms(graph, *channels))
    return [graph("Reshape", graph("Concat", *part, axis=0), [1, -1]) for part in parts]


def _shares(graph: GraphBuilder, values: str, counted: str, bin_of: np.ndarray, bins: int) -> str:
    """The share of counted pixels in each bin. `bin_of` maps whole numbers to bins, or past the last."""
    indices = graph("Cast", graph("Reshape", values, [-1]), to=TensorProto.INT32)
    ones = graph("Cast", graph("Reshape", counted, [-1]), to=TensorProto.FLOAT)
    counts = graph("ScatterElements", np.zeros(len(bin_of)), indices, ones, reduction="add")
    counts = graph("ScatterElements", np.zeros(bins + 1), bin_of.astype(np.int32), counts, reduction="add")
    counts = graph("Slice", counts, [0], [bins])
    return graph("Div", counts, graph("Max", graph("ReduceSum", counts, [0]), 1.0))


def _halve(graph: GraphBuilder, grey: str) -> str:
    """Antialiased bicubic: Keys' kernel, twice as wide. An odd last row or column is dropped."""
    taps = np.array([-3.0, -9, 29, 111, 111, 29, -9, -3]) / 256
    framed = graph("Pad", grey, [0, 0, 3, 3] * 2, mode="edge")
    narrow = graph("Conv", framed, taps.reshape(1, 1, 1, 8), strides=[1, 2])
    small = graph("Conv", narrow, taps.reshape(1, 1, 8, 1), strides=[2, 1])
    return graph("Clip", graph("Round", small), 0.0, 255.0)


def _edge_histogram(graph: GraphBuilder, grey: str, framed: str) -> str:
    laplacian = np.array([1.0, 1, 1, 1, -8, 1, 1, 1, 1]).reshape(1, 1, 3, 3)
    strength = graph("Min", graph("Abs", graph("Conv", framed, laplacian)), 255.0)
    bin_of = np.searchsorted(2 ** (np.arange(2, 17) / 2) - 1, np.arange(256), side="right")
    return _shares(graph, strength, graph("Less", grey, 255.0), bin_of, 16)


def _texture_histogram(graph: GraphBuilder, framed: str) -> str:
    angles = np.arange(8) * np.pi / 4
    rows, columns = (
        np.maximum(0, 1 - np.abs(offset.round(9)[:, None] - [-1, 0, 1]))
        for offset in (-np.sin(angles), np.cos(angles))
    )
    kernels = rows[:, :, None] * columns[:, None, :]
    kernels[:, 1, 1] -= 1
    differences = graph("Conv", framed, kernels[:, None])
    bits = graph("Cast", graph("Greater", differences, _ROUNDING), to=TensorProto.FLOAT)
    patterns = graph("Conv", bits, 2.0 ** np.arange(8).reshape(1, 8, 1, 1))
    uneven = graph("Greater", graph("ReduceMax", graph("Abs", differences), [1]), _FLAT_GREYS - _ROUNDING)

    codes = np.arange(256)
    turns = np.stack([(codes >> turn | codes << 8 - turn) & 255 for turn in range(8)])
    transitions = np.unpackbits((codes ^ turns[1]).astype(np.uint8)[:, None], axis=1).sum(axis=1)
    # Patterns with more than four transitions share one class past the last, which is dropped.
    bin_of = np.unique(np.where(transitions <= 4, turns.min(axis=0), 256), return_inverse=True)[1]
    return _shares(graph, patterns, uneven, bin_of, 28)


def _colour_histograms(graph: GraphBuilder, blue: str, green: str, red: str) -> list[str]:
    value = graph("Max", graph("Max", blue, green), red)
    chroma = graph("Sub", value, graph("Min", graph("Min", blue, green), red))
    every_pixel = graph("Greater", value, -1.0)

    def whole_part(dividend: str, factor: float, divisor: str) -> str:
        """Of a ratio of whole numbers. The half keeps an exact ratio clear of rounding."""
        return graph("Floor", graph("Div", graph("Add", graph("Mul", dividend, factor), 0.5), divisor))

    def sector(first: str, second: str, sixths: float) -> str:
        return graph("Add", graph("Sub", first, second), graph("Mul", chroma, sixths))

    # Hue times six times chroma, one turn on, so that it is never negative.
    hue = graph("Where", graph("Equal", value, green), sector(blue, red, 8.0), sector(red, green, 10.0))
    hue = graph("Where", graph("Equal", value, red), sector(green, blue, 6.0), hue)
    eighths = whole_part(hue, 4.0, graph("Mul", graph("Max", chroma, 1.0), 3.0))
    saturated = graph("GreaterOrEqual", graph("Mul", chroma, 50.0), value)
    has_hue = graph("And", saturated, graph("Greater", value, 0.02 * 255))
    hue_of = np.append(0, 1 + np.minimum(np.arange(1, 16) % 8, 6))

    saturation = graph("Add", whole_part(chroma, 8.0, graph("Max", value, 1.0)), graph("Min", chroma, 1.0))
    value_of = np.append(0, 1 + np.arange(1, 256) * 16 // 255)
    return [
        _shares(graph, graph("Where", has_hue, eighths, 0.0), every_pixel, hue_of, 8),
        _shares(graph, saturation, every_pixel, np.arange(10), 10),
        _shares(graph, value, every_pixel, value_of, 18),
    ]
