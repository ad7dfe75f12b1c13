"""The ONNX operators that edgekit converts, each with its rule. Any other is refused by name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from ai_edge_litert.schema_py_generated import MirrorPadMode, Padding
from onnx import NodeProto

from edgekit_export.graphs import ExportError, Inputs, attributes_of
from edgekit_export.tflite.converter import CHANNELS_LAST, Converter
from edgekit_export.tflite.writer import Tensor

# ONNX name: TFLite name.
_ELEMENTWISE = {
    "Abs": "ABS", "Add": "ADD", "And": "LOGICAL_AND", "Cast": "CAST", "Div": "DIV", "Equal": "EQUAL",
    "Exp": "EXP", "Floor": "FLOOR", "Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL", "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL", "Log": "LOG", "Max": "MAXIMUM", "Min": "MINIMUM", "Mul": "MUL", "Neg": "NEG",
    "Not": "LOGICAL_NOT", "Pow": "POW", "Relu": "RELU", "Round": "ROUND", "Sigmoid": "LOGISTIC",
    "Sqrt": "SQRT", "Sub": "SUB", "Tanh": "TANH", "Where": "SELECT_V2",
}  # fmt: skip
_REDUCING = {"ReduceMax": "REDUCE_MAX", "ReduceMean": "MEAN", "ReduceMin": "REDUCE_MIN", "ReduceSum": "SUM"}
_POOLING = {"AveragePool": "AVERAGE_POOL_2D", "MaxPool": "MAX_POOL_2D"}
_XNNPACK_CONCAT_INPUTS = 4


def require_known(model: onnx.ModelProto) -> None:
    if unknown := sorted(
        {node.op_type for node in model.graph.node if node.domain or node.op_type not in RULES}
    ):
        raise ExportError(
            f"no TFLite conversion for {', '.join(unknown)}; docs/models.md lists the operators"
        )


def to_tflite(model: onnx.ModelProto, example: Inputs) -> bytes:
    """Converts a tidy graph. `example` is an input for it, whose shapes become the file's defaults."""
    require_known(model)
    converter = Converter(model, example)
    for node in model.graph.node:
        converter.begin(node)
        try:
            RULES[node.op_type](converter, node)
        except ExportError as error:
            raise ExportError(
                f"cannot convert {node.op_type} {node.name or node.output[0]}: {error}"
            ) from error
    return converter.finish(model.graph)


def _need(condition: object, what: str) -> None:
    if not condition:
        raise ExportError(f"only {what} is supported")


def _settings(node: NodeProto, **required: Any) -> dict[str, Any]:
    """The node's attributes, of which some must be absent or have one value."""
    settings = attributes_of(node)
    for name, value in required.items():
        _need(settings.get(name, value) == value, f"{name}={value}")
    return settings


def _optional(c: Converter, node: NodeProto, slot: int, default: Any) -> Any:
    given = slot < len(node.input) and node.input[slot]
    return c.constant(node.input[slot]).tolist() if given else default


def _step(
    c: Converter, operator: str, inputs: Sequence[Tensor], shape: Any, options: str = "", **settings: Any
) -> Tensor:
    """An operator on the way to a node's output, with its first input's type and scale."""
    output = c.writer.tensor([int(side) for side in shape], inputs[0].dtype, inputs[0].scale)
    return c.writer.operator(operator, inputs, output, options, **settings)


def _elementwise(c: Converter, node: NodeProto) -> None:
    _need(len(node.input) == 2 or node.op_type not in ("Max", "Min"), "a pair of inputs")
    order = c.order_of(*node.input)
    options = node.op_type if node.op_type in ("Add", "Div", "Mul", "Sub") else ""
    c.give(node, order, _ELEMENTWISE[node.op_type], [c.take(name, order) for name in node.input], options)


def _reciprocal(c: Converter, node: NodeProto) -> None:
    order = c.order_of(node.input[0])
    c.give(
        node, order, "DIV", [c.writer.constant(np.ones((), np.float32)), c.take(node.input[0], order)], "Div"
    )


def _clip(c: Converter, node: NodeProto) -> None:
    order = c.order_of(node.input[0])
    tensor = c.take(node.input[0], order)
    low, high = (
        c.writer.constant(np.array(_optional(c, node, slot, default), tensor.dtype))
        for slot, default in ((1, -np.inf), (2, np.inf))
    )
    c.give(node, order, "MINIMUM", [_step(c, "MAXIMUM", [tensor, low], tensor.shape), high])


def _normalise(c: Converter, node: NodeProto) -> None:
    """One that follows a convolution has been folded into it already."""
    gain, offset, mean, variance = map(c.constant, node.input[1:])
    gain = gain / np.sqrt(variance + attributes_of(node).get("epsilon", 1e-5))
    order = c.order_of(node.input[0])
    factors, terms = (
        c.writer.constant(values.astype(np.float32).reshape([-1 if axis == 1 else 1 for axis in order]))
        for values in (gain, offset - mean * gain)
    )
    tensor = c.take(node.input[0], order)
    c.give(node, order, "ADD", [_step(c, "MUL", [tensor, factors], tensor.shape, "Mul"), terms], "Add")


def _padding(settings: dict[str, Any], kernel: Sequence[int]) -> int | None:
    """TFLite's name for the node's padding, if it has one that holds at every input size."""
    pads = settings.get("pads", [0] * 4)
    reach = (np.array(kernel) - 1) * settings.get("dilations", 1)
    if not any(pads):
        return Padding.VALID
    centred = pads == [*(reach // 2), *(reach - reach // 2)]
    return Padding.SAME if centred and settings.get("strides", [1, 1]) == [1, 1] else None


def _conv(c: Converter, node: NodeProto) -> None:
    settings = _settings(node, auto_pad="NOTSET")
    shape = c.constant(node.input[1]).shape
    _need(len(shape) == 4, "a 2-D convolution")
    source, padding = c.take(node.input[0], CHANNELS_LAST), _padding(settings, shape[2:])
    if padding is None:
        pads = np.array([[0, 0], settings["pads"][::2], settings["pads"][1::2], [0, 0]])
        source = _step(c, "PAD", [source, c.writer.integers(pads)], source.shape + pads.sum(axis=1))
    strides, dilations = settings.get("strides", [1, 1]), settings.get("dilations", [1, 1])
    options = {
        "padding": Padding.VALID if padding is None else padding,
        "strideH": strides[0],
        "strideW": strides[1],
        "dilationHFactor": dilations[0],
        "dilationWFactor": dilations[1],
    }
    bias, groups = _bias(c, node, shape[0]), settings.get("group", 1)
    if groups == 1:
        inputs = [source, c.take(node.input[1], CHANNELS_LAST), bias]
        c.give(node, CHANNELS_LAST, "CONV_2D", inputs, "Conv2D", **options)
    else:
        _need(shape[1] == 1, "a plain or depthwise convolution")
        options["depthMultiplier"] = shape[0] // groups
        inputs = [source, c.take(node.input[1], (1, 2, 3, 0)), bias]
        c.give(node, CHANNELS_LAST, "DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2D", **options)


def _bias(c: Converter, node: NodeProto, channels: int) -> Tensor:
    if len(node.input) < 3:
        return c.writer.constant(np.zeros(channels, np.float32))
    _need(c.constant(node.input[2]).shape == (channels,), "a bias with one value for each channel")
    return c.take(node.input[2], (0,))


def _dense(c: Converter, node: NodeProto) -> None:
    settings = _settings(node, transA=0, alpha=1.0, beta=1.0)
    _need(c.constant(node.input[1]).ndim == 2, "a matrix of weights")
    weights = c.take(node.input[1], (0, 1) if settings.get("transB") else (1, 0))
    order = c.plain_order(node.input[0])
    inputs = [c.take(node.input[0], order), weights, _bias(c, node, weights.shape[0])]
    c.give(node, order, "FULLY_CONNECTED", inputs, "FullyConnected", keepNumDims=len(order) != 2)


def _pool(c: Converter, node: NodeProto) -> None:
    settings = _settings(node, auto_pad="NOTSET", ceil_mode=0, dilations=[1, 1])
    (height, width), strides = settings["kernel_shape"], settings.get("strides", [1, 1])
    padding = _padding(settings, (height, width))
    _need(padding is not None, "no padding, or centred padding at stride 1,")
    _need(padding == Padding.VALID or not settings.get("count_include_pad"), "count_include_pad=0")
    window = {"filterHeight": height, "filterWidth": width, "strideH": strides[0], "strideW": strides[1]}
    source = c.take(node.input[0], CHANNELS_LAST)
    c.give(node, CHANNELS_LAST, _POOLING[node.op_type], [source], "Pool2D", padding=padding, **window)


def _global_average(c: Converter, node: NodeProto) -> None:
    inputs = [c.take(node.input[0], CHANNELS_LAST), c.writer.integers([1, 2])]
    c.give(node, CHANNELS_LAST, "MEAN", inputs, "Reducer", keepDims=True)


def _reduce(c: Converter, node: NodeProto) -> None:
    keep = bool(_settings(node, noop_with_empty_axes=0).get("keepdims", 1))
    order = c.order_of(node.input[0])
    axes = {axis % len(order) for axis in _optional(c, node, 1, order)}
    inputs = [c.take(node.input[0], order), c.writer.integers(sorted(map(order.index, axes)))]
    left = [axis for axis in order if keep or axis not in axes]
    c.give(
        node, tuple(map(sorted(left).index, left)), _REDUCING[node.op_type], inputs, "Reducer", keepDims=keep
    )


def _joined(c: Converter, tensors: Sequence[Tensor], axis: int) -> Tensor:
    while len(tensors) > _XNNPACK_CONCAT_INPUTS:
        tensors = [_joined(c, tensors[:_XNNPACK_CONCAT_INPUTS], axis), *tensors[_XNNPACK_CONCAT_INPUTS:]]
    shape = list(tensors[0].shape)
    shape[axis] = sum(tensor.shape[axis] for tensor in tensors)
    return _step(c, "CONCATENATION", tensors, shape, "Concatenation", axis=axis)


def _concat(c: Converter, node: NodeProto) -> None:
    order = c.order_of(*node.input)
    tensors = [c.rescaled(c.take(name, order), c.int8_output) for name in node.input]
    c.values[node.output[0]] = (
        _joined(c, tensors, order.index(attributes_of(node)["axis"] % len(order))),
        order,
    )


def _resize(c: Converter, node: NodeProto) -> None:
    """TFLite's own Resize wants the output's size. Copies, spread out by DEPTH_TO_SPACE, need none."""
    settings = _settings(node, mode="nearest")
    rounding = (settings.get("coordinate_transformation_mode"), settings.get("nearest_mode"))
    _need(rounding in (("asymmetric", "floor"), (None, None)), "torch's or ONNX's default rounding")
    scales = _optional(c, node, 2, None) or [0]
    factor = int(scales[-1])
    _need(factor > 1 and scales == [1, 1, factor, factor], "one whole scale factor for height and width")
    copies = _joined(c, [c.take(node.input[0], CHANNELS_LAST)] * factor**2, 3)
    c.give(node, CHANNELS_LAST, "DEPTH_TO_SPACE", [copies], "DepthToSpace", blockSize=factor)


def _depth_to_space(c: Converter, node: NodeProto) -> None:
    settings = attributes_of(node)
    source, size = c.take(node.input[0], CHANNELS_LAST), settings["blocksize"]
    if settings.get("mode") == "CRD" and source.shape[3] > size**2:
        channels = c.writer.integers(np.arange(source.shape[3]).reshape(-1, size**2).T.ravel())
        source = _step(c, "GATHER", [source, channels], source.shape, "Gather", axis=3)
    c.give(node, CHANNELS_LAST, "DEPTH_TO_SPACE", [source], "DepthToSpace", blockSize=size)


def _reshape(c: Converter, node: NodeProto) -> None:
    """One axis may have any size: the one given as -1, or else the first."""
    source, output = node.input[0], node.output[0]
    shape = list(c.shapes[output])
    wanted = c.constant(node.input[1]).tolist() if node.op_type == "Reshape" else []
    _need(not {0, -1} <= set(wanted) or 0 not in wanted[1:], "one axis of free size")
    if shape:
        shape[wanted.index(-1) if -1 in wanted and wanted[0] != 0 else 0] = -1
    inputs = [c.take(source, c.plain_order(source)), c.writer.integers(shape)]
    c.give(node, c.plain_order(output), "RESHAPE", inputs)


def _slice(c: Converter, node: NodeProto) -> None:
    order = c.order_of(node.input[0])
    starts, ends = (c.constant(name).clip(-(2**30), 2**30) for name in node.input[1:3])
    axes = [order.index(axis % len(order)) for axis in _optional(c, node, 3, range(len(starts)))]
    bounds = np.array([[0], [2**30], [1]]).repeat(len(order), axis=1)
    bounds[:, axes] = starts, ends, _optional(c, node, 4, [1] * len(starts))
    _need((bounds[2] > 0).all(), "a positive step")
    inputs = [c.take(node.input[0], order), *map(c.writer.integers, bounds)]
    c.give(node, order, "STRIDED_SLICE", inputs, "StridedSlice")


def _pad(c: Converter, node: NodeProto) -> None:
    order, mode = c.order_of(node.input[0]), attributes_of(node).get("mode", "constant")
    _need(mode in ("constant", "edge") and not _optional(c, node, 2, 0), "padding with zeros or the edge")
    _need(_optional(c, node, 3, None) is None, "a list of pads for all axes")
    pads = c.constant(node.input[1]).reshape(2, -1).T[list(order)]
    tensor = c.take(node.input[0], order)
    if mode == "constant":
        c.give(node, order, "PAD", [tensor, c.writer.integers(pads)])
        return
    for done in range(pads.max()):  # a mirror one pixel wide repeats the edge
        ring = (pads > done).astype(int)
        inputs, shape = [tensor, c.writer.integers(ring)], tensor.shape + ring.sum(axis=1)
        tensor = _step(c, "MIRROR_PAD", inputs, shape, "MirrorPad", mode=MirrorPadMode.SYMMETRIC)
    c.values[node.output[0]] = (tensor, order)


def _gather(c: Converter, node: NodeProto) -> None:
    axis = attributes_of(node).get("axis", 0)
    inputs = [c.take(name, c.plain_order(name)) for name in node.input]
    c.give(node, c.plain_order(node.output[0]), "GATHER", inputs, "Gather", axis=axis)


def _histogram(c: Converter, node: NodeProto) -> None:
    zeros = c.constant(node.input[0])
    _need(attributes_of(node).get("reduction") == "add" and zeros.ndim == 1, "adding into a vector")
    _need(not zeros.any(), "a start from zeros")
    bins, weights = (c.take(name, (0,)) for name in node.input[1:])
    _need(bins.dtype == np.int32, "int32 indices")
    c.give(node, (0,), "UNSORTED_SEGMENT_SUM", [weights, bins, c.writer.integers(len(zeros))])


RULES: dict[str, Callable[[Converter, NodeProto], None]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_POOLING, _pool),
    **dict.fromkeys(_REDUCING, _reduce),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Gemm", "MatMul"), _dense),
    "BatchNormalization": _normalise,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "DepthToSpace": _depth_to_space,
    "DequantizeLinear": Converter.dequantize,
    "Gather": _gather,
    "GlobalAveragePool": _global_average,
    "Pad": _pad,
    "QuantizeLinear": Converter.quantize,
    "Reciprocal": _reciprocal,
    "Resize": _resize,
    "ScatterElements": _histogram,
    "Slice": _slice,
    "Transpose": Converter.transpose,
}
