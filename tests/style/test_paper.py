"""The model `paper` against the oracle."""

import cv2
import numpy as np
import onnx
import pytest

from edgekit.cards import find_model
from edgekit.engine import Engine, onnx_runner, tflite_runner
from edgekit_export.graphs import constants_of, tidy
from edgekit_export.style.descriptor import histograms_graph
from edgekit_export.tflite.operators import to_tflite
from tests.style import oracle
from tests.style.drawings import drawing

RANDOM = np.random.default_rng(0)
PICTURES = {
    "drawing": drawing("comic", 1, 64)[:53],
    "noise": RANDOM.integers(0, 256, (33, 47, 3), np.uint8),
    "smooth": cv2.resize(RANDOM.integers(0, 256, (3, 3, 3), np.uint8), (40, 48)),
    "bin edges": RANDOM.choice([0, 5, 6, 50, 64, 128, 192, 250, 255], (32, 32, 3)).astype(np.uint8),
    "white": np.full((16, 20, 3), 255, np.uint8),
}


@pytest.fixture(scope="module", params=PICTURES)
def case(request):
    picture = np.ascontiguousarray(PICTURES[request.param])
    return picture[None], oracle.histograms(picture)


@pytest.fixture(scope="module")
def runners():
    graph = tidy(histograms_graph())
    return onnx_runner(graph.SerializeToString(), 1), tflite_runner(
        to_tflite(graph, [PICTURES["noise"][None]]), 1
    )


def test_histograms_match_the_oracle(case, runners):
    image, parts = case
    assert [len(part) for part in parts] == [80, 140, 36]
    for run in runners:
        np.testing.assert_allclose(run([image])[0][0], np.concatenate(parts), atol=1e-6)


def test_shipped_files_project_the_oracles_values(case):
    image, parts = case
    model = find_model("style", "paper")
    graph = onnx.load_from_string(model.read("net.float.onnx")).graph
    constants, projection = constants_of(graph), next(node for node in graph.node if node.op_type == "Gemm")
    mean = constants[next(node for node in graph.node if projection.input[0] in node.output).input[1]]
    matrix, offset = (constants[name] for name in projection.input[1:])
    gram = matrix @ matrix.T
    np.testing.assert_allclose(gram / gram[0, 0], np.eye(48), atol=1e-4)  # PCA and ITQ only turn and scale
    wanted = ((oracle.descriptor(parts) - mean) @ matrix.T + offset).clip(0, 255)
    for backend in ("onnx", "tflite"):
        for precision, levels in (("float", 0.6), ("int8", 4)):
            (code,) = Engine(model, backend=backend, precision=precision, threads=1).run(image)
            assert np.abs(code[0] - wanted).max() < levels
