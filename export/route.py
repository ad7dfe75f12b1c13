"""The one route of every model: float ONNX → int8 ONNX → TFLite, checked, with a card."""

import hashlib
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx

from edgekit.cards import CARD_NAME, Card, Model
from edgekit.engine import onnx_runner, tflite_runner
from edgekit_export.graphs import ExportError, Inputs, tidy
from edgekit_export.quantize import NodeFilter, Range, quantize
from edgekit_export.tflite.operators import require_known, to_tflite

# Each pair of files that is compared, with its share of the graph's tolerance.
_PAIRS = {
    ("float.tflite", "float.onnx"): 0.1,
    ("int8.onnx", "float.onnx"): 1.0,
    ("int8.tflite", "float.onnx"): 1.0,
    ("int8.tflite", "int8.onnx"): 1.0,
}


@dataclass(frozen=True)
class Graph:
    """A float graph and how to export it. An input is an array, or a tuple if the graph takes several."""

    model: onnx.ModelProto
    calibration: Sequence[np.ndarray | Inputs]
    """Typical inputs, which set the range of each int8 tensor."""
    checks: Sequence[np.ndarray | Inputs]
    """Inputs on which the four files must agree. If the graph takes any size, give more than one."""
    tolerance: float | Sequence[float]
    """The largest root-mean-square difference on any check, in the output's units; or one for each output."""
    quantize: NodeFilter = lambda node: True
    """The nodes that may run in int8."""
    quantize_weights: NodeFilter = lambda node: False
    """Conv and Gemm nodes that run in float, but whose weights are stored as int8."""
    percentile: float = 99.999
    """How much of each tensor's values its range covers, at either end."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """Ranges to use in place of calibrated ones, by tensor name."""


def export_model(
    folder: Path, graphs: Mapping[str, Graph], report: Callable[[str], None] = lambda line: None, **card: Any
) -> Model:
    """Writes four files for each graph, and the card, whose other fields are the keyword arguments.

    If a graph is refused or its files disagree, the folder is left as it was.
    """
    files: dict[str, bytes] = {}
    for name, graph in graphs.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise ExportError(f"{name!r}: a graph's name may have letters, digits, _ and - only")
        try:
            converted = _convert(graph)
            for line in _compare(graph, converted):
                report(f"{name}: {line}")
        except ExportError as error:
            raise ExportError(f"{name}: {error}") from error
        files |= {f"{name}.{ending}": content for ending, content in converted.items()}
    finished = Card(
        files={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        input_shapes={name: input_shape(graph.model) for name, graph in graphs.items()},
        **card,
    )
    files[CARD_NAME] = msgspec.json.format(msgspec.json.encode(finished), indent=1) + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    # All is on disk before anything is replaced, so a full disk cannot leave half a model.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
        for name, content in files.items():
            (Path(staging) / name).write_bytes(content)
        for name in files:
            (Path(staging) / name).replace(folder / name)
    return Model(finished, folder)


def typed_command() -> str:
    """This command, for a card. A card travels, so it does not say where things lie on this computer."""
    words = [Path(word).name if Path(word).is_absolute() else word for word in sys.argv[1:]]
    return shlex.join(["edgekit-export", *words]).encode(errors="replace").decode()


def _as_inputs(samples: Sequence[np.ndarray | Inputs]) -> list[Inputs]:
    return [
        [np.ascontiguousarray(array) for array in ([sample] if isinstance(sample, np.ndarray) else sample)]
        for sample in samples
    ]


def input_shape(model: onnx.ModelProto) -> list[int | None]:
    return [axis.dim_value or None for axis in model.graph.input[0].type.tensor_type.shape.dim]


def _convert(graph: Graph) -> dict[str, bytes]:
    if not len(graph.checks):
        raise ExportError("export needs at least one input to check the files on")
    models = {"float": tidy(graph.model)}
    require_known(models["float"])
    models["int8"] = quantize(
        models["float"],
        _as_inputs(graph.calibration),
        wanted=graph.quantize,
        weights_only=graph.quantize_weights,
        percentile=graph.percentile,
        ranges=graph.ranges,
    )
    example = _as_inputs(graph.checks)[0]
    files = {}
    for precision, model in models.items():
        files[f"{precision}.onnx"] = model.SerializeToString()
        files[f"{precision}.tflite"] = to_tflite(model, example)
    return files


def _compare(graph: Graph, files: Mapping[str, bytes]) -> list[str]:
    """Runs all four files on the checks. Returns a line for each comparison, or raises at a bad one."""
    names = [value.name for value in graph.model.graph.output]
    tolerances = np.broadcast_to(np.asarray(graph.tolerance, float), len(names))
    runners = {
        ending: (tflite_runner if ending.endswith("tflite") else onnx_runner)(content, 1)
        for ending, content in files.items()
    }
    worst = {pair: np.zeros(len(names)) for pair in _PAIRS}
    for inputs in _as_inputs(graph.checks):
        try:
            outputs = {ending: run(inputs) for ending, run in runners.items()}
        except (RuntimeError, ValueError) as error:
            raise ExportError(f"TFLite cannot run the converted graph: {error}") from error
        for first, second in _PAIRS:
            differences = [
                _difference(*arrays) for arrays in zip(outputs[first], outputs[second], strict=True)
            ]
            worst[first, second] = np.maximum(worst[first, second], differences)
    lines = []
    for (first, second), share in _PAIRS.items():
        for name, difference, limit in zip(names, worst[first, second], tolerances * share, strict=True):
            lines.append(f"{first} and {second} differ by {difference:.3g} in {name} (limit {limit:.3g})")
            if not difference <= limit:
                raise ExportError(f"{lines[-1]}; nothing was written")
    return lines


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    if first.shape != second.shape or first.dtype != second.dtype:
        return np.inf
    return float(np.sqrt(np.mean(np.square(first.astype(float) - second))))
