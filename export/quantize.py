"""Float ONNX to int8 ONNX, as QuantizeLinear and DequantizeLinear pairs that both runtimes fuse.

Activations are uint8, and weights int8 with a scale for each output channel. onnxruntime's own quantizer
does not know TFLite's rules for scales, and sends a uint8 picture through float and back.
"""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np
import onnx

from edgekit_export.graphs import (
    ExportError,
    GraphBuilder,
    Inputs,
    attributes_of,
    constants_of,
    make_model,
    make_tracer,
    readers_of,
)

Range = tuple[float, float]
NodeFilter = Callable[[onnx.NodeProto], bool]

WEIGHTED = ("Conv", "Gemm")
# These move values without changing them, so their output has their input's scale.
MOVING = ("DepthToSpace", "Flatten", "MaxPool", "Reshape", "Resize", "Transpose")
COMPUTING = ("Add", "Concat", "GlobalAveragePool", "Mul", "Sigmoid")

# Without VNNI, x86 adds two uint8 × int8 products in 16 bits, which holds 2 × 255 × 64 and no more.
_WEIGHT_LIMIT = 64
_BINS = 4096


def quantize(
    model: onnx.ModelProto,
    calibration: Sequence[Inputs],
    *,
    wanted: NodeFilter,
    weights_only: NodeFilter,
    percentile: float,
    ranges: Mapping[str, Range],
) -> onnx.ModelProto:
    """The int8 graph. See `route.Graph` for the arguments."""
    plan = _Plan(model.graph, wanted)
    if unknown := sorted(set(ranges) - set(plan.group)):
        raise ExportError(f"a range is given for {', '.join(unknown)}, which is no quantized tensor")
    given = {plan.group[name]: limits for name, limits in ranges.items()} | plan.fixed
    missing = sorted(set(plan.group.values()) - set(given))
    limits = _calibrate(model, missing, calibration, percentile) | given
    plan.join_concatenated(limits, frozenset(given))
    return _write(model.graph, plan, limits, weights_only)


class _Plan:
    """Which nodes run in int8, and which tensors share a scale."""

    def __init__(self, graph: onnx.GraphProto, wanted: NodeFilter) -> None:
        self.nodes = list(graph.node)
        self.output_of: dict[int, str] = {}
        """For each int8 node, by position: its output, or that of the Relu which it absorbs."""
        self.group: dict[str, str] = {}
        """For each quantized tensor, the tensor whose range it takes."""
        self.fixed: dict[str, Range] = {}
        readers, constants = readers_of(graph), constants_of(graph)
        uint8_inputs = {v.name for v in graph.input if v.type.tensor_type.elem_type == onnx.TensorProto.UINT8}
        for position, node in enumerate(self.nodes):
            kind, output = node.op_type, node.output[0]
            if not wanted(node):
                continue
            if kind == "Cast" and node.input[0] in uint8_inputs:
                if attributes_of(node)["to"] != onnx.TensorProto.FLOAT:
                    continue
                self.fixed[output] = (0, 255)
            elif kind in WEIGHTED and all(name in constants for name in node.input[1:]):
                self.group.setdefault(node.input[0], node.input[0])
            elif not (
                (kind in MOVING and node.input[0] in self.group)
                or (kind in COMPUTING and all(name in self.group for name in node.input))
            ):
                continue
            if kind == "Sigmoid":
                self.fixed[output] = (0, 255 / 256)  # the only scale that TFLite's kernel takes
            if kind in (*WEIGHTED, "Add", "Mul") and [r.op_type for r in readers[output]] == ["Relu"]:
                output = readers[output][0].output[0]  # a range that starts at 0 clips as Relu does
            self.output_of[position] = output
            self.group[output] = self.group[node.input[0]] if kind in MOVING else output

    def join_concatenated(self, limits: dict[str, Range], given: frozenset[str]) -> None:
        """Gives a Concat's inputs its scale, so that it only copies. An absorbed Relu must keep its 0."""
        for position, output in self.output_of.items():
            if self.nodes[position].op_type != "Concat":
                continue
            for name in self.nodes[position].input:
                old, new = self.group[name], self.group[output]
                if given.isdisjoint((old, new)) and (limits[old][0] < 0) == (limits[new][0] < 0):
                    limits[new] = (min(limits[old][0], limits[new][0]), max(limits[old][1], limits[new][1]))
                    self.group = {key: new if value == old else value for key, value in self.group.items()}


def _calibrate(
    model: onnx.ModelProto, names: list[str], calibration: Sequence[Inputs], percentile: float
) -> dict[str, Range]:
    """Two passes, for the extremes and then for a histogram, so only one input's tensors are ever held."""
    if not names:
        return {}
    if not len(calibration):
        raise ExportError("quantizing this graph needs calibration inputs")
    trace = make_tracer(model, names)
    lows, highs = dict.fromkeys(names, 0.0), dict.fromkeys(names, 1e-6)
    for tensors in map(trace, calibration):
        for name in names:
            if not np.isfinite(tensors[name]).all():
                raise ExportError(f"{name} is not a finite number on the calibration inputs")
            lows[name] = min(lows[name], float(tensors[name].min()))
            highs[name] = max(highs[name], float(tensors[name].max()) * 1.0001)
    if percentile >= 100:
        return {name: (lows[name], highs[name]) for name in names}
    counts = {name: np.zeros(_BINS) for name in names}
    for tensors in map(trace, calibration):
        for name in names:
            values = tensors[name].reshape(1, -1)
            counts[name] += cv2.calcHist([values], [0], None, [_BINS], [lows[name], highs[name]]).ravel()
    limits = {}
    for name in names:
        edges = np.linspace(lows[name], highs[name], _BINS + 1)
        shares = counts[name].cumsum() / counts[name].sum()
        first, last = np.searchsorted(shares, [1 - percentile / 100, percentile / 100])
        limits[name] = (min(0.0, float(edges[first])), max(1e-6, float(edges[min(last + 1, _BINS)])))
    return limits


def _write(
    graph: onnx.GraphProto, plan: _Plan, limits: Mapping[str, Range], weights_only: NodeFilter
) -> onnx.ModelProto:
    """Tensors get short names on the way: in a small model, long ones are a tenth of the file."""
    out, constants = GraphBuilder(), constants_of(graph)
    renamed = {value.name: value.name for value in graph.input} | {"": ""}
    dequantized: dict[str, str] = {}
    scales, parameters = {}, {}
    for root in sorted(set(plan.group.values())):
        low, high = min(limits[root][0], 0), max(limits[root][1], 1e-6)
        scales[root] = np.float32((high - low) / 255)
        parameters[root] = (out.constant(scales[root]), out.constant(np.uint8(round(-low / scales[root]))))

    def plain(name: str) -> str:
        if name not in renamed:
            renamed[name] = out.constant(constants[name])
        return renamed[name]

    def through_uint8(name: str, source: str) -> str:
        scale_and_zero = parameters[plan.group[name]]
        return out("DequantizeLinear", out("QuantizeLinear", source, *scale_and_zero), *scale_and_zero)

    def quantized(name: str) -> str:
        if name not in dequantized:
            dequantized[name] = through_uint8(name, plain(name))
        return dequantized[name]

    for position, node in enumerate(plan.nodes):
        output, settings = plan.output_of.get(position, node.output[0]), attributes_of(node)
        if output in renamed:  # an absorbed Relu
            continue
        in_int8 = position in plan.output_of
        if in_int8 and node.op_type == "Cast":
            result = out("DequantizeLinear", node.input[0], *parameters[output])
            renamed[output] = dequantized[output] = result
            continue
        if node.op_type in WEIGHTED and (in_int8 or weights_only(node)):
            weights, *bias = (constants[name] for name in node.input[1:])
            if node.op_type == "Gemm" and not settings.get("transB"):
                weights, settings["transB"] = weights.T, 1
            source = quantized(node.input[0]) if in_int8 else plain(node.input[0])
            input_scale = float(scales[plan.group[node.input[0]]]) if in_int8 else None
            inputs = [source, *_weights(out, weights, bias, input_scale, settings.get("group", 1))]
        else:
            inputs = [quantized(n) if in_int8 and n in plan.group else plain(n) for n in node.input]
        renamed[output] = out(node.op_type, *inputs, **settings)
        if in_int8:
            renamed[output] = dequantized[output] = through_uint8(output, renamed[output])
    public = {renamed[value.name]: value.name for value in graph.output}
    for node in out.nodes:
        node.input[:] = [public.get(name, name) for name in node.input]
        node.output[:] = [public.get(name, name) for name in node.output]
    return make_model(out.nodes, graph.input, graph.output, out.constants)


def _weights(
    out: GraphBuilder, weights: np.ndarray, bias: list[np.ndarray], input_scale: float | None, groups: int
) -> list[str]:
    """A node's weights and bias. Without an input scale, the node computes in float."""
    channels = len(weights)
    offsets = np.broadcast_to(bias[0] if bias else np.float32(0), (1, channels))[0]
    limit = 127 if input_scale is None or (groups > 1 and weights.shape[1] == 1) else _WEIGHT_LIMIT
    scale = np.abs(weights).reshape(channels, -1).max(axis=1) / limit
    # A dead channel's weights are near 0, and its bias would then overflow 32 bits.
    scale = np.maximum(scale, np.maximum(np.abs(offsets) / (input_scale or 1) / 2**29, 1e-9))
    scale = scale.astype(np.float32)
    steps = np.rint(weights / scale.reshape(-1, *[1] * (weights.ndim - 1))).astype(np.int8)
    result = out("DequantizeLinear", steps, scale, np.zeros(channels, np.int8), axis=0)
    if input_scale is None:
        return [result, out.constant(offsets)]
    bias_scale = scale * input_scale
    return [
        result,
        out("DequantizeLinear", np.rint(offsets / bias_scale).astype(np.int32), bias_scale, axis=0),
    ]
