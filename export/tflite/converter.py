"""Walks an ONNX graph, and keeps track of each tensor's axis order and scale on the TFLite side.

ONNX convolves channels first and TFLite channels last. So a Transpose only relabels a tensor's axes, and
values move only when an operator needs another order. A graph that goes from NHWC to NHWC moves none.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from edgekit_export.graphs import ExportError, Inputs, attributes_of, constants_of, make_tracer, readers_of
from edgekit_export.quantize import COMPUTING, MOVING, WEIGHTED
from edgekit_export.tflite.writer import Scale, Tensor, Writer

Order = tuple[int, ...]
"""For each axis of the TFLite tensor, the ONNX axis that it holds."""
CHANNELS_LAST: Order = (0, 2, 3, 1)


class Converter:
    """The state of one conversion. `operators.py` has the rule for each node."""

    def __init__(self, model: onnx.ModelProto, example: Inputs) -> None:
        graph = model.graph
        self.writer = Writer()
        self.constants = constants_of(graph)
        self.constant_scales: dict[str, Scale] = {}
        self.values: dict[str, tuple[Tensor, Order]] = {}
        self.int8_output: Scale | None = None
        """The scale of the current node's output, if that node runs in int8."""
        self._readers = readers_of(graph)
        self._dequantized: set[str] = set()
        self._copies: dict[tuple[int, Order, bool], Tensor] = {}
        traced = make_tracer(model, [node.output[0] for node in graph.node])(example)
        self.shapes = {name: array.shape for name, array in (self.constants | traced).items()}
        self._dtypes = {name: array.dtype for name, array in traced.items()}
        for value in graph.input:
            is_bytes = self._dtypes[value.name] == np.uint8
            tensor = self.writer.tensor(
                self.shapes[value.name], self._dtypes[value.name], Scale((1.0,)) if is_bytes else None
            )
            self.values[value.name] = (tensor, self.plain_order(value.name))

    def plain_order(self, name: str) -> Order:
        return tuple(range(len(self.shapes[name])))

    def order_of(self, *names: str) -> Order:
        """The order in which to combine some tensors: that of the largest, so that it need not move."""
        known = [name for name in names if name in self.values]
        rank = max(len(self.shapes[name]) for name in names)
        if any(len(self.shapes[name]) != rank for name in known):
            return tuple(range(rank))
        return self.values[max(known, key=lambda name: np.prod(self.shapes[name]))][1]

    def constant(self, name: str) -> np.ndarray:
        if name not in self.constants:
            raise ExportError(f"{name} must be a constant")
        return self.constants[name]

    def begin(self, node: onnx.NodeProto) -> None:
        """A node between DequantizeLinear and QuantizeLinear runs in int8, as it does on onnxruntime."""
        readers = self._readers[node.output[0]]
        operands = node.input[:1] if node.op_type in MOVING else node.input
        in_int8 = (
            node.op_type in (*WEIGHTED, *MOVING, *COMPUTING)
            and all(name in self._dequantized for name in operands)
            and [reader.op_type for reader in readers] == ["QuantizeLinear"]
        )
        self.int8_output = self._scale_of(readers[0]) if in_int8 else None

    def take(self, name: str, order: Order) -> Tensor:
        """An operand of the current node, in `order`, and in float unless the node runs in int8."""
        if name in self.constants:
            return self._take_constant(name, order)
        tensor, held = self.values[name]
        order = order if len(order) == len(held) else self.plain_order(name)
        to_float = name in self._dequantized and not self.int8_output
        key = (tensor.index, tuple(held.index(axis) for axis in order), to_float)
        if key not in self._copies:
            if order != held:
                shape = [self.shapes[name][axis] for axis in order]
                moved = self.writer.tensor(shape, tensor.dtype, tensor.scale)
                tensor = self.writer.operator("TRANSPOSE", [tensor, self.writer.integers(key[1])], moved)
            if to_float:
                tensor = self.writer.operator("DEQUANTIZE", [tensor], self.writer.tensor(tensor.shape, "f4"))
            self._copies[key] = tensor
        return self._copies[key]

    def _take_constant(self, name: str, order: Order) -> Tensor:
        array, scale = self.constants[name], self.constant_scales.get(name)
        array = array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order)
        if scale is None:
            return self.writer.constant(array)
        tensor = self.writer.constant(array, replace(scale, axis=order.index(0)))
        if self.int8_output:
            return tensor
        return self.writer.operator("DEQUANTIZE", [tensor], self.writer.tensor(tensor.shape, "f4"))

    def give(
        self,
        node: onnx.NodeProto,
        order: Order,
        operator: str,
        inputs: Sequence[Tensor],
        options: str = "",
        **settings: Any,
    ) -> None:
        """Adds the operator that computes the node's output, in `order`."""
        name = node.output[0]
        shape = [self.shapes[name][axis] for axis in order]
        output = self.writer.tensor(
            shape, np.int8 if self.int8_output else self._dtypes[name], self.int8_output
        )
        self.values[name] = (self.writer.operator(operator, inputs, output, options, **settings), order)

    def rescaled(self, tensor: Tensor, scale: Scale | None) -> Tensor:
        """The tensor as int8 with this scale."""
        if scale is None or (tensor.scale == scale and tensor.dtype == np.int8):
            return tensor
        return self.writer.operator("QUANTIZE", [tensor], self.writer.tensor(tensor.shape, np.int8, scale))

    def _scale_of(self, node: onnx.NodeProto) -> Scale:
        """ONNX's uint8 activations are TFLite's int8 ones, 128 lower."""
        return Scale((float(self.constant(node.input[1])),), int(self.constant(node.input[2])) - 128)

    def quantize(self, node: onnx.NodeProto) -> None:
        tensor, order = self.values[node.input[0]]
        self.values[node.output[0]] = (self.rescaled(tensor, self._scale_of(node)), order)

    def dequantize(self, node: onnx.NodeProto) -> None:
        """Only notes the scale. `take` adds an operator if a float node reads the tensor."""
        source, output = node.input[0], node.output[0]
        self._dequantized.add(output)
        if source in self.constants:
            self.constants[output] = self.constants[source]
            self.constant_scales[output] = Scale(tuple(self.constant(node.input[1]).tolist()))
        else:
            self.quantize(node)

    def transpose(self, node: onnx.NodeProto) -> None:
        source, output = node.input[0], node.output[0]
        permutation = attributes_of(node).get("perm") or self.plain_order(source)[::-1]
        tensor, order = self.values[source]
        self.values[output] = (tensor, tuple(permutation.index(axis) for axis in order))
        if source in self._dequantized:
            self._dequantized.add(output)

    def finish(self, graph: onnx.GraphProto) -> bytes:
        def publish(value: onnx.ValueInfoProto) -> int:
            free_axes = [not axis.HasField("dim_value") for axis in value.type.tensor_type.shape.dim]
            return self.writer.publish(
                self.take(value.name, self.plain_order(value.name)), value.name, free_axes
            )

        self.int8_output = None
        return self.writer.finish(list(map(publish, graph.input)), list(map(publish, graph.output)))
