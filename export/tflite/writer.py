"""Writes a TFLite flatbuffer, with the schema classes that come with ai-edge-litert."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


@dataclass(frozen=True)
class Scale:
    """How integers stand for numbers. Several steps mean one for each index along `axis`."""

    steps: tuple[float, ...]
    zero: int = 0
    axis: int = 0


@dataclass(frozen=True)
class Tensor:
    """A tensor of the file. Its shape is that for the example input; the interpreter works out others."""

    index: int
    shape: tuple[int, ...]
    dtype: np.dtype
    scale: Scale | None


class _Builder(flatbuffers.Builder):
    """Stores equal vectors once, since every channel has two 8-byte zero points, and aligns weights."""

    def __init__(self) -> None:
        super().__init__()
        self._offsets: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, array: np.ndarray) -> int:
        key = (array.dtype.str, array.tobytes())
        if key not in self._offsets:
            if array.dtype == np.uint8:
                self.Prep(16, array.nbytes)
            self._offsets[key] = super().CreateNumpyVector(array)
        return self._offsets[key]


class Writer:
    def __init__(self) -> None:
        self._graph: Any = schema.SubGraphT()
        self._graph.tensors, self._graph.operators = [], []
        self._buffers: list[Any] = [schema.BufferT()]
        self._codes: list[int] = []

    def tensor(self, shape: Sequence[int], dtype: Any, scale: Scale | None = None) -> Tensor:
        entry: Any = schema.TensorT()  # its stubs say lists, and it packs arrays faster
        entry.shape = np.array(shape, np.int32)
        entry.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale:
            entry.quantization = schema.QuantizationParametersT()
            entry.quantization.scale = np.array(scale.steps, np.float32)
            entry.quantization.zeroPoint = np.full(len(scale.steps), scale.zero, np.int64)
            entry.quantization.quantizedDimension = scale.axis
        self._graph.tensors.append(entry)
        return Tensor(len(self._graph.tensors) - 1, tuple(shape), np.dtype(dtype), scale)

    def constant(self, array: np.ndarray, scale: Scale | None = None) -> Tensor:
        tensor = self.tensor(array.shape, array.dtype, scale)
        self._graph.tensors[-1].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT())
        self._buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return tensor

    def integers(self, values: Any) -> Tensor:
        return self.constant(np.array(values, np.int32))

    def operator(
        self, name: str, inputs: Sequence[Tensor], output: Tensor, options: str = "", **settings: Any
    ) -> Tensor:
        """Adds a builtin operator. `options` names its options table, such as `Conv2D`."""
        code = getattr(schema.BuiltinOperator, name)
        if code not in self._codes:
            self._codes.append(code)
        entry = schema.OperatorT()
        entry.opcodeIndex = self._codes.index(code)
        entry.inputs, entry.outputs = [tensor.index for tensor in inputs], [output.index]
        if options:
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            entry.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(entry.builtinOptions).update(settings)
        self._graph.operators.append(entry)
        return output

    def publish(self, tensor: Tensor, name: str, free_axes: Sequence[bool]) -> int:
        """Names an input or output, and marks the axes that take any size."""
        entry = self._graph.tensors[tensor.index]
        entry.name = name
        if any(free_axes):
            entry.shapeSignature = np.where(free_axes, -1, tensor.shape).astype(np.int32)
        return tensor.index

    def finish(self, inputs: list[int], outputs: list[int]) -> bytes:
        self._graph.inputs, self._graph.outputs = inputs, outputs
        model = schema.ModelT()
        model.version, model.subgraphs, model.buffers = 3, [self._graph], self._buffers
        model.operatorCodes = [schema.OperatorCodeT() for _ in self._codes]
        for entry, code in zip(model.operatorCodes, self._codes, strict=True):
            entry.builtinCode, entry.deprecatedBuiltinCode = code, min(code, 127)
        builder = _Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
