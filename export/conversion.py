"""Sends a user's own float ONNX file along the export route."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from edgekit.cards import Model, find_model
from edgekit.engine import onnx_runner
from edgekit.errors import InputError
from edgekit.pictures import find_pictures, read_picture
from edgekit_export.graphs import OPSET, ExportError, make_model, opset_of, tidy
from edgekit_export.route import Graph, export_model, input_shape, typed_command
from edgekit_export.tflite.operators import require_known

MAX_ONNX_BYTES = 512 << 20
MAX_SAMPLES = 200
"""Of more, an even sample is taken."""
_CHECKS = 8
_FREE_SIDE_PX = 320


def convert(
    source: Path,
    samples: Path,
    folder: Path,
    *,
    like: str | None = None,
    tolerance: float = 0.1,
    report: Callable[[str], None] = lambda line: None,
) -> Model:
    """Writes a model folder. With `like`, its card lets it take the place of that shipped model."""
    model = _read_graph(source)
    inputs = _read_samples(samples, model)
    checks = inputs[:: -(-len(inputs) // _CHECKS)]
    run = onnx_runner(model.SerializeToString(), 1)
    outputs = [run([check]) for check in checks]
    spreads = [np.concatenate([a.ravel() for a in arrays]).std() for arrays in zip(*outputs, strict=True)]
    card: dict[str, Any] = {"task": "other"}
    if like:
        task, _, name = like.partition("/")
        pattern = find_model(task, name or "default")
        _require_same_interface(model, pattern, like)
        card = {"task": task, "preparation": pattern.card.preparation, "thresholds": pattern.card.thresholds}
    graph = Graph(model, inputs, checks, [tolerance * float(spread) + 1e-5 for spread in spreads])
    return export_model(
        folder, {"net": graph}, report, name=folder.resolve().name, command=typed_command(), **card
    )


def _read_graph(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > MAX_ONNX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_ONNX_BYTES >> 20} MiB")
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
        if opset_of(model) != OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path}: not a valid ONNX file ({str(error).splitlines()[0]})") from error
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise ExportError(f"{path}: has opset {opset_of(model)}; export it with opset {OPSET}") from error
    graph = model.graph
    if any(node.op_type.startswith(("QuantizeLinear", "QLinear", "DynamicQuantize")) for node in graph.node):
        raise ExportError(f"{path}: is quantized already; give the float file")
    model = tidy(make_model(graph.node, graph.input, graph.output, graph.initializer))
    require_known(model)
    if len(model.graph.input) != 1:
        raise ExportError(f"{path}: has {len(model.graph.input)} inputs, and convert takes a graph with one")
    return model


def _read_samples(path: Path, model: onnx.ModelProto) -> list[np.ndarray]:
    shape = input_shape(model)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    wanted = f"{dtype} {[side or 'any' for side in shape]}"
    if path.suffix.lower() != ".npy":
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3:
            raise InputError(
                f"pictures suit a uint8 [1, height, width, 3] BGR input, and this one is {wanted};"
                " prepare the samples as in training, and give them as a .npy file"
            )
        files = list(find_pictures(path))
        size = shape[2] or _FREE_SIDE_PX, shape[1] or _FREE_SIDE_PX
        pictures = (
            read_picture(file, enough_px=max(size)).pixels for file in files[:: len(files) // MAX_SAMPLES + 1]
        )
        rows = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in pictures]
    else:
        try:
            array = np.atleast_1d(np.load(path, mmap_mode="r"))
            rows = list(array[:: len(array) // MAX_SAMPLES + 1].astype(dtype, casting="same_kind"))
        except (ValueError, TypeError, EOFError) as error:
            raise InputError(f"{path}: not an array that can be {dtype} ({error})") from error
    if not rows:
        raise InputError(f"{path}: holds no samples")
    inputs = [row if row.ndim == len(shape) else row[None] for row in rows]
    found = inputs[0].shape
    if len(found) != len(shape) or any(
        side not in (None, size) for side, size in zip(shape, found, strict=True)
    ):
        raise InputError(f"{path}: its samples are {list(found)}, and the graph takes {wanted}")
    return inputs


def _require_same_interface(model: onnx.ModelProto, pattern: Model, name: str) -> None:
    def interface(graph: onnx.GraphProto) -> list[tuple[str, list[int]]]:
        types = [value.type.tensor_type for value in (*graph.input, *graph.output)]
        return [
            (onnx.helper.tensor_dtype_to_np_dtype(t.elem_type).name, [d.dim_value or 1 for d in t.shape.dim])
            for t in types
        ]

    theirs = interface(onnx.load_from_string(pattern.read("net.float.onnx")).graph)
    if (ours := interface(model.graph)) != theirs:
        raise ExportError(f"{name} has the input and outputs {theirs}, and this graph has {ours}")
