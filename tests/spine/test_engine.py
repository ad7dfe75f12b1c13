import os
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import EdgekitError, ModelError

FRAME = np.random.default_rng(0).integers(0, 256, (1, 64, 24, 12), dtype=np.uint8)

# Notes the setting at the moment that anything first asks for onnxruntime.
WATCH_IMPORTS = """
import os, sys
class Watch:
    def find_spec(self, name, *rest):
        if name == "onnxruntime":
            print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Watch())
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize(
    "way_in",
    [
        "from edgekit import CaptionDetector; CaptionDetector()",
        "from edgekit.style.encoder import StyleEncoder; StyleEncoder()",
        "import edgekit_export.graphs",
        "import edgekit_export.captions.signs, rapidocr.inference_engine.onnxruntime",
    ],
)
def test_telemetry_is_off_before_onnxruntime_loads(way_in):
    lines = python(WATCH_IMPORTS + way_in, ORT_DISABLE_TELEMETRY="0").splitlines()
    assert {line for line in lines if line.startswith("telemetry")} == {"telemetry off: 1"}


def test_running_a_model_leaves_no_device_id_at_home(tmp_path):
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
    code = "import numpy, edgekit; edgekit.CaptionDetector().detect(numpy.zeros((99, 99, 3), 'uint8'))"
    python(code, ORT_DISABLE_TELEMETRY="0", **homes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("package", ["edgekit", "edgekit_export"])
def test_help_loads_no_model_runtime(package):
    code = f"""
import runpy, sys
sys.argv = ["x", "--help"]
try:
    runpy.run_module({package!r}, run_name="__main__")
finally:
    print("LOADED", *sys.modules)
"""
    usage, loaded = python(code).split("LOADED")
    assert "Commands" in usage
    assert not {"onnxruntime", "ai_edge_litert", "torch", "cv2", "numpy"} & set(loaded.split())


def test_all_four_files_give_the_same_answer_at_any_size():
    model = find_model("captions", "default")
    engines = [Engine(model, backend=b, precision=p) for b in ("onnx", "tflite") for p in ("float", "int8")]
    for frame in (FRAME, FRAME[:, :32].copy(), FRAME):
        first, *others = (engine.run(frame)[0] for engine in engines)
        assert first.shape == (1, frame.shape[1] // 8, 12, 24)
        assert all(np.abs(other - first).mean() < 0.03 for other in others)


def test_a_named_file_fixes_back_end_and_precision():
    model = find_model("captions", find_model("captions", "default").folder / "net.float.tflite")
    engine = Engine(model)
    assert (engine.backend, engine.precision) == ("tflite", "float")
    with pytest.raises(ModelError, match="cannot run on the onnx back end"):
        Engine(model, backend="onnx")


@pytest.mark.parametrize("options", [{"backend": "cuda"}, {"threads": 0}])
def test_wrong_options_are_refused(options):
    with pytest.raises(EdgekitError):
        Engine(find_model("captions", "default"), **options)


def test_a_damaged_file_is_named(tmp_path):
    folder = shutil.copytree(find_model("captions", "paper").folder, tmp_path / "model")
    (folder / "net.int8.onnx").write_bytes(b"cut short")
    with pytest.raises(ModelError, match=r"net\.int8\.onnx: does not match its card"):
        Engine(find_model("captions", folder), backend="onnx", precision="int8")


def test_a_gpu_build_gets_the_float_file_and_tensorrt_first(monkeypatch):
    """A stand-in for a Jetson: only the list of providers is made up."""
    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    real, asked = onnxruntime.InferenceSession, []

    def session(content, options, providers):
        asked.extend(name for name, _ in providers)
        return real(content, options, providers=providers[-1:])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    assert Engine(find_model("captions", "default")).precision == "float"
    assert asked == offered
