"""Each operator gives the same arrays on TFLite as on onnxruntime, also at a size that it never saw."""

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto

from edgekit.engine import onnx_runner, tflite_runner
from edgekit_export.graphs import ExportError, GraphBuilder, make_model, tidy
from edgekit_export.tflite.operators import RULES, to_tflite

RANDOM = np.random.default_rng(0)
ELEMENTWISE = {
    **{
        name: lambda g, x, n=name: g(n, x)
        for name in ("Abs", "Exp", "Floor", "Neg", "Relu", "Round", "Sigmoid", "Tanh")
    },
    **{name: lambda g, x, n=name: g(n, g("Add", g("Abs", x), 0.5)) for name in ("Log", "Reciprocal", "Sqrt")},
    **{
        name: lambda g, x, n=name: g(n, x, np.array([1.0, 2, -3, 4]).reshape(4, 1, 1))
        for name in (
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Max",
            "Min",
            "Greater",
            "GreaterOrEqual",
            "Less",
            "LessOrEqual",
        )
    },
}


def weights(*shape):
    return RANDOM.normal(size=shape)


def bins(g, x):
    return g("Cast", g("Reshape", g("Clip", g("Abs", x), 0.0, 5.0), [-1]), to=TensorProto.INT32)


def means(g, x):
    return g("Flatten", g("GlobalAveragePool", x))


CASES = {
    **ELEMENTWISE,
    "pow": lambda g, x: g("Pow", g("Abs", x), 0.35),
    "logic": lambda g, x: g(
        "Where", g("And", g("Not", g("Equal", g("Floor", x), 0.0)), g("Less", x, 2.0)), x, g("Neg", x)
    ),
    "conv same": lambda g, x: g("Conv", x, weights(5, 4, 3, 3), weights(5), pads=[1, 1, 1, 1]),
    "conv strided": lambda g, x: g("Conv", x, weights(5, 4, 3, 3), pads=[1, 1, 1, 1], strides=[2, 2]),
    "conv lopsided": lambda g, x: g("Conv", x, weights(2, 4, 1, 4), pads=[0, 3, 2, 0], strides=[1, 3]),
    "conv dilated": lambda g, x: g("Conv", x, weights(5, 4, 3, 3), pads=[2] * 4, dilations=[2, 2]),
    "conv depthwise": lambda g, x: g("Conv", x, weights(8, 1, 3, 3), weights(8), group=4),
    "normalise": lambda g, x: g(
        "BatchNormalization", x, weights(4), weights(4), weights(4), np.arange(1.0, 5)
    ),
    "max pool": lambda g, x: g("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
    "average pool": lambda g, x: g("AveragePool", x, kernel_shape=[2, 3], strides=[2, 3]),
    "gemm": lambda g, x: g("Gemm", means(g, x), weights(3, 4), weights(3), transB=1),
    "matmul": lambda g, x: g("MatMul", g("Transpose", x, perm=[0, 2, 3, 1]), weights(4, 6)),
    "reduce channels": lambda g, x: g("ReduceSum", x, [1], keepdims=0),
    "reduce rows": lambda g, x: g("ReduceMean", x, [-2], keepdims=0),
    "reduce plane": lambda g, x: g("Sub", g("ReduceMax", x, [2, 3]), g("ReduceMin", x, [2, 3])),
    "concat many": lambda g, x: g("Concat", *[g("Add", x, n + 1.0) for n in range(6)], axis=1),
    "resize": lambda g, x: g("Resize", x, "", [1.0, 1, 3, 3], mode="nearest"),
    "depth to space": lambda g, x: g("DepthToSpace", g("Concat", x, g("Neg", x), axis=1), blocksize=2),
    "pixel shuffle": lambda g, x: g(
        "DepthToSpace", g("Concat", x, g("Neg", x), axis=1), blocksize=2, mode="CRD"
    ),
    "pixel shuffle after conv": lambda g, x: g(
        "DepthToSpace", g("Conv", x, weights(12, 4, 1, 1), weights(12)), blocksize=2, mode="CRD"
    ),
    "squeeze": lambda g, x: g("Squeeze", g("Neg", g("Unsqueeze", means(g, x), [1])), [0]),
    "slice": lambda g, x: g("Slice", x, [1, -5], [3, 1000], [1, 3], [1, 2]),
    "pad zeros": lambda g, x: g("Pad", x, [0, 0, 1, 0, 0, 0, 2, 3]),
    "pad edge": lambda g, x: g("Pad", x, [0, 0, 3, 1, 0, 0, 0, 2], mode="edge"),
    "gather": lambda g, x: g("Gather", weights(6), bins(g, x)),
    "histogram": lambda g, x: g(
        "ScatterElements", np.zeros(6), bins(g, x), g("Reshape", x, [-1]), reduction="add"
    ),
}


def graph_of(build):
    g = GraphBuilder()
    result = build(g, g("Transpose", g.input("x", np.float32, [1, "height", "width", 4]), perm=[0, 3, 1, 2]))
    return make_model(g.nodes, g.inputs, [ValueInfoProto(name=result)], g.constants)


def picture(height, width):
    return [3 * weights(1, height, width, 4).astype(np.float32)]


@pytest.mark.parametrize("name", CASES)
def test_operator_agrees_with_onnxruntime(name):
    model = graph_of(CASES[name])
    expected = onnx_runner(model.SerializeToString(), 1)
    converted = tflite_runner(to_tflite(tidy(model), picture(8, 12)), 1)
    for inputs in (picture(8, 12), picture(13, 7)):
        (wanted,), (found,) = expected(inputs), converted(inputs)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_every_operator_has_a_case():
    tested = {node.op_type for build in CASES.values() for node in graph_of(build).graph.node}
    assert set(RULES) - tested == {"QuantizeLinear", "DequantizeLinear"}  # test_route.py has those


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g("Erf", g("Sin", x)), "no TFLite conversion for Erf, Sin"),
        (lambda g, x: g("Conv", x, weights(4, 2, 1, 1), group=2), "Conv .*plain or depthwise"),
        (lambda g, x: g("Resize", x, "", [1.0, 1, 2, 2], mode="linear"), "Resize .*mode=nearest"),
        (lambda g, x: g("Pad", x, [0, 0, 1, 1] * 2, mode="reflect"), "Pad .*zeros or the edge"),
        (lambda g, x: g("Slice", x, [5], [0], [2], [-1]), "Slice .*positive step"),
    ],
)
def test_what_it_cannot_convert_is_refused_by_name(build, message):
    with pytest.raises(ExportError, match=message):
        to_tflite(tidy(graph_of(build)), picture(8, 12))
