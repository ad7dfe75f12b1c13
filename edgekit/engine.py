"""Runs one graph of a model on onnxruntime or TFLite.

Both files of a graph take and give the same arrays, in the same order, so callers never ask which one runs.
An engine is not thread-safe: give each thread its own.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgekit.cards import Model
from edgekit.errors import EdgekitError, MissingExtraError, ModelError

Runner = Callable[[Sequence[np.ndarray]], list[np.ndarray]]

_TENSORRT, _CUDA, _CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"


class Engine:
    """One loaded graph.

    `backend` is `auto`, `onnx` or `tflite`, and `precision` is `auto`, `int8` or `float`. `auto` takes the
    winner of `edgekit bench` on this machine or, if that has not timed the model, int8 on onnxruntime.
    `threads=None` leaves the number of threads to the runtime.
    """

    def __init__(
        self,
        model: Model,
        graph: str = "net",
        *,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
    ) -> None:
        if backend not in ("auto", "onnx", "tflite"):
            raise EdgekitError(f"unknown back end {backend!r}; use auto, onnx or tflite")
        if threads is not None and threads < 1:
            raise EdgekitError(f"threads must be 1 or more, not {threads}")
        if model.chosen_file:
            _, precision, file_backend = model.chosen_file.split(".")
            if backend not in ("auto", file_backend):
                raise ModelError(f"{model.chosen_file} cannot run on the {backend} back end")
            backend = file_backend
        if "auto" in (backend, precision):
            backend, precision = _fastest(model, graph, backend, precision)
        self.backend = "onnx" if backend == "auto" else backend
        if precision == "auto":
            # TensorRT refuses onnxruntime's int8 graphs, and CUDA would run them on the CPU.
            precision = "float" if self.backend == "onnx" and gpu_providers() else "int8"
        self.precision = precision
        file_name = f"{graph}.{precision}.{self.backend}"
        content = model.read(file_name)
        if self.backend == "tflite":
            self._run = tflite_runner(content, threads)
        else:
            self._run = onnx_runner(content, threads, use_gpu=precision == "float")

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._run(inputs)


def rankings_file() -> Path:
    """Where `edgekit bench` keeps its result: one for each processor, since cards move between boards."""
    cpu = Path("/sys/devices/system/cpu")
    facts = [cpu / "modalias", cpu / "cpu0/regs/identification/midr_el1"]
    processor = b"".join(path.read_bytes() for path in facts if path.exists())
    return _cache_folder() / f"bench-{hashlib.sha256(processor).hexdigest()[:8]}.json"


def read_rankings() -> dict[str, list[tuple[str, str]]]:
    """Back ends and precisions, fastest first, by model identity."""
    try:
        return msgspec.json.decode(rankings_file().read_bytes(), type=dict[str, list[tuple[str, str]]])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def installed_backends() -> list[str]:
    return ["onnx", "tflite"] if tflite_package() else ["onnx"]


def _fastest(model: Model, graph: str, backend: str, precision: str) -> tuple[str, str]:
    for each_backend, each_precision in read_rankings().get(model.identity, ()):
        if (
            backend in ("auto", each_backend)
            and precision in ("auto", each_precision)
            and f"{graph}.{each_precision}.{each_backend}" in model.card.files
            and each_backend in installed_backends()
        ):
            return each_backend, each_precision
    return backend, precision


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgekit"


def tflite_package() -> str | None:
    return next((name for name in ("ai_edge_litert", "tflite_runtime") if find_spec(name)), None)


def gpu_providers() -> list[str]:
    import onnxruntime

    return [name for name in (_TENSORRT, _CUDA) if name in onnxruntime.get_available_providers()]


def _tensorrt_options(source: bytes | Path) -> dict[str, Any]:
    import onnxruntime

    content = source.read_bytes() if isinstance(source, Path) else source
    # TensorRT's built engines fit one model, one runtime and one JetPack, and it checks none of them.
    jetpack = Path("/etc/nv_tegra_release")
    digest = hashlib.sha256(content + (jetpack.read_bytes() if jetpack.exists() else b"")).hexdigest()
    folder = _cache_folder() / "tensorrt" / f"{digest[:16]}-{onnxruntime.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    return {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}


def onnx_runner(
    content: bytes | Path, threads: int | None, *, use_gpu: bool = False, pooled: bool = True
) -> Runner:
    """Loads an ONNX file. With `use_gpu`, it runs on TensorRT or CUDA if onnxruntime offers them.

    Turn `pooled` off where the input's shape keeps changing, or the memory pools grow with each new one.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = pooled
    options.intra_op_num_threads = threads or 0
    # Idle workers would otherwise burn the cores that decoding needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [
        (name, _tensorrt_options(content) if name == _TENSORRT else {})
        for name in (gpu_providers() if use_gpu else [])
    ]
    session = onnxruntime.InferenceSession(content, options, providers=[*providers, (_CPU, {})])
    names = [node.name for node in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def tflite_runner(content: bytes, threads: int | None) -> Runner:
    """Loads a TFLite file, on ai-edge-litert or else on its predecessor tflite-runtime."""
    if not (package := tflite_package()):
        raise MissingExtraError("the tflite back end", "tflite")
    interpreter_class = import_module(f"{package}.interpreter").Interpreter
    loaded: dict[tuple[tuple[int, ...], ...], tuple[Any, list[int], list[int]]] = {}

    def load(inputs: Sequence[np.ndarray]) -> tuple[Any, list[int], list[int]]:
        interpreter = interpreter_class(model_content=content, num_threads=threads or os.cpu_count())
        input_slots = [detail["index"] for detail in interpreter.get_input_details()]
        for slot, array in zip(input_slots, inputs, strict=True):
            interpreter.resize_tensor_input(slot, array.shape)
        interpreter.allocate_tensors()
        return interpreter, input_slots, [detail["index"] for detail in interpreter.get_output_details()]

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        # The XNNPACK delegate is built for one set of shapes, so new shapes get a new interpreter.
        shapes = tuple(array.shape for array in inputs)
        if shapes not in loaded:
            loaded.clear()
            loaded[shapes] = load(inputs)
        interpreter, input_slots, output_slots = loaded[shapes]
        for slot, array in zip(input_slots, inputs, strict=True):
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in output_slots]

    return run
