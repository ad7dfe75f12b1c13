"""The HBOP extractor's two graphs. Every value up to the normalisation is a small integer, exact in int8."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from edgekit.cards import Model
from edgekit.lines.hbop import DIRECTIONS, MAX_CELLS
from edgekit_export.graphs import GraphBuilder
from edgekit_export.route import Graph, export_model

# Each direction's pairs of neighbours, as (dy, dx) with y down. A pair votes if it and the centre are ink.
PATTERNS = (
    [((0, -1), (0, 1))],
    [((0, -1), (-1, 1)), ((1, -1), (0, 1))],
    [((1, -1), (-1, 1))],
    [((1, -1), (-1, 0)), ((1, 0), (-1, 1))],
    [((-1, 0), (1, 0))],
    [((1, 0), (-1, -1)), ((1, 1), (-1, 0))],
    [((-1, -1), (1, 1))],
    [((-1, -1), (0, 1)), ((0, -1), (1, 1))],
)
_WHOLE_NUMBERS = {"matches": (0.0, 255.0), "votes": (0.0, 255.0)}


def _voting() -> GraphBuilder:
    """From N neighbourhoods of nine zeros and ones to the tensor `votes`, N × 8."""
    pairs = [(direction, pair) for direction, group in enumerate(PATTERNS) for pair in group]
    masks, merge = np.zeros((len(pairs), 3, 3)), np.zeros((DIRECTIONS, len(pairs)))
    for index, (direction, pair) in enumerate(pairs):
        merge[direction, index] = 1
        for dy, dx in ((0, 0), *pair):
            masks[index, 1 + dy, 1 + dx] = 1
    graph = GraphBuilder()
    pixels = graph("Cast", graph.input("neighbourhoods", np.uint8, ["pixels", 9]), to=TensorProto.FLOAT)
    hits = graph("Gemm", pixels, masks.reshape(-1, 9), np.full(len(pairs), -2.0), transB=1)
    graph("Gemm", graph("Relu", hits, name="matches"), merge, np.zeros(DIRECTIONS), transB=1, name="votes")
    return graph


def _describing() -> GraphBuilder:
    graph = _voting()
    first_bins = graph("Mul", graph.input("cells", np.int32, ["pixels", 1]), np.int32(DIRECTIONS))
    bins = graph("Add", first_bins, np.arange(DIRECTIONS, dtype=np.int32)[None])
    flat = [graph("Reshape", name, np.array([-1])) for name in (bins, graph("Round", "votes"))]
    counts = graph("ScatterElements", np.zeros(MAX_CELLS**2 * DIRECTIONS), *flat, reduction="add")
    counts = graph("Reshape", counts, np.array([-1, DIRECTIONS]))
    graph("Div", counts, graph("Max", graph("ReduceSum", counts, np.array([1])), 1.0), name="hbop")
    return graph


def export_extractor(folder: Path) -> Model:
    """The four files of each graph are checked on all 512 neighbourhoods."""
    every = (np.arange(512)[:, None] >> np.arange(9) & 1).astype(np.uint8)
    cells = (np.arange(512, dtype=np.int32) % 25)[:, None]
    votes = _voting().finish({"votes": (np.float32, ["pixels", DIRECTIONS])})
    descriptor = _describing().finish({"hbop": (np.float32, [MAX_CELLS**2, DIRECTIONS])})
    graphs = {
        "votes": Graph(votes, [], [every, every[300:]], 1e-6, ranges=_WHOLE_NUMBERS),
        "descriptor": Graph(
            descriptor, [], [(every, cells), (every[300:], cells[300:])], 1e-6, ranges=_WHOLE_NUMBERS
        ),
    }
    return export_model(folder, graphs, task="hbop", name="default", command="edgekit-export hbop -o default")
