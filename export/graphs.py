"""Making and reading float ONNX graphs: from a torch module, or node by node."""

import io
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from edgekit.engine import onnx_runner
from edgekit.errors import EdgekitError

# Python 3.10 gets onnxruntime 1.23, which refuses a newer IR version.
OPSET, IR_VERSION = 18, 9

Inputs = Sequence[np.ndarray]


class ExportError(EdgekitError):
    """A graph cannot be converted, or its files disagree."""


def from_torch(
    module: Any,
    examples: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
) -> onnx.ModelProto:
    """Traces a torch module on named example inputs. `dynamic_axes` is like `{"image": {1: "height"}}`."""
    import torch

    file: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes ten times as long and needs onnxscript.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(np.ascontiguousarray(array)) for array in examples.values()),
            file,
            input_names=list(examples),
            output_names=list(outputs),
            dynamic_axes={name: dict(axes) for name, axes in (dynamic_axes or {}).items()},
            opset_version=OPSET,
            dynamo=False,
        )
    return tidy(onnx.load_from_string(file.getvalue()))


class GraphBuilder:
    """Writes a graph by hand: `total = graph("Add", x, 1.0)`. Numbers and arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> str:
        """Declares an input. A name in `shape` stands for any size."""
        self.inputs.append(_value_info(name, dtype, shape))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array, name)
        )
        return name

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        output = name or f"t{len(self.nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], name=name, **attributes))
        return output

    def finish(self, outputs: Mapping[str, tuple[Any, Sequence[int | str]]]) -> onnx.ModelProto:
        """Takes each output's name, with its type and shape."""
        infos = [_value_info(name, *kind) for name, kind in outputs.items()]
        return make_model(self.nodes, self.inputs, infos, self.constants)


def _value_info(name: str, dtype: Any, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes: Any, inputs: Any, outputs: Any, constants: Any) -> onnx.ModelProto:
    """A model with no metadata, where exporters leave paths and stack traces, and no unused constants."""
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(nodes, "edgekit", inputs, outputs, [c for c in constants if c.name in used])
    for part in (*graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def opset_of(model: onnx.ModelProto) -> int | None:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None)


def tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    """Folds constants and batch normalisation, and drops what does nothing."""
    if (opset := opset_of(model)) != OPSET:
        raise ExportError(f"the graph has opset {opset}; export it with opset {OPSET}")
    options = onnxruntime.SessionOptions()
    # The basic level writes standard operators only.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "tidy.onnx")
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ExportError(f"onnxruntime cannot load the graph: {error}") from error
        graph = onnx.load(options.optimized_model_filepath).graph
    _reorder_pixel_shuffles(graph)
    constant_names = {constant.name for constant in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constant_names]
    return make_model(graph.node, inputs, graph.output, graph.initializer)


def _reorder_pixel_shuffles(graph: onnx.GraphProto) -> None:
    """TFLite has only the DCR order of DepthToSpace. Reordering the filters before it gives torch's CRD."""
    producers = {node.output[0]: node for node in graph.node}
    readers = readers_of(graph)
    constants = {constant.name: constant for constant in graph.initializer}
    for node in graph.node:
        if node.op_type != "DepthToSpace" or attributes_of(node).get("mode") != "CRD":
            continue
        source = node
        while source is node or source.op_type in ("Relu", "Sigmoid"):
            if source.input[0] not in producers or len(readers[source.input[0]]) != 1:
                break
            source = producers[source.input[0]]
        if source.op_type != "Conv" or attributes_of(source).get("group", 1) != 1:
            continue
        for slot, name in list(enumerate(source.input))[1:]:
            array = numpy_helper.to_array(constants[name])
            order = np.arange(len(array)).reshape(-1, attributes_of(node)["blocksize"] ** 2).T.ravel()
            source.input[slot] = f"{source.output[0]}:{slot}"
            graph.initializer.append(numpy_helper.from_array(array[order], source.input[slot]))
        next(attribute for attribute in node.attribute if attribute.name == "mode").s = b"DCR"


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def constants_of(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    return {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}


def readers_of(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    """The nodes that read each tensor. Being a graph output counts as a reader, of type `Output`."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    for output in graph.output:
        readers[output.name].append(onnx.NodeProto(op_type="Output"))
    return readers


def make_tracer(model: onnx.ModelProto, names: Sequence[str]) -> Callable[[Inputs], dict[str, np.ndarray]]:
    """Returns a function that runs the graph and gives the named tensors, and the inputs."""
    graph = model.graph
    input_names = [value.name for value in graph.input]
    inner = [name for name in dict.fromkeys(names) if name not in input_names]
    outputs = [onnx.ValueInfoProto(name=name) for name in inner] or graph.output
    run = onnx_runner(make_model(graph.node, graph.input, outputs, graph.initializer).SerializeToString(), 1)
    return lambda inputs: dict(zip([*input_names, *inner], [*inputs, *run(inputs)], strict=False))
