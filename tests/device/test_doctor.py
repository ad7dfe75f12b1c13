import json
import os
import shutil

import pytest

from edgekit import engine
from edgekit.cards import find_model
from edgekit.config import Config, parse_config, with_settings
from edgekit.device import bench, doctor
from edgekit.device.doctor import Doctor, throttling_findings
from edgekit.engine import Engine
from tests.server.harness import running


def findings(*checks, **settings):
    return [finding for _, finding in Doctor(lambda: with_settings(Config(), settings)).examine(checks)]


def test_a_sound_installation_passes(edgekit, tmp_path):
    (config := tmp_path / "config.toml").write_text('source = "demo"\n[reading]\nenabled = false')
    done = edgekit("doctor", "--json", "--config", config, "--data", tmp_path / "store")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert {row["check"] for row in rows} == set(doctor.CHECKS) - {"service"}
    assert all(row["fix"] for row in rows if row["level"] != "ok")
    assert [row["found"].split()[-1] for row in rows if row["check"] == "models"] == ["onnx", "tflite"]
    assert not (tmp_path / "store").exists()


def test_a_failure_names_its_fix_and_sets_the_status(edgekit, tmp_path):
    done = edgekit("doctor", "--only", "camera", "--source", tmp_path / "gone.mp4", status=1)
    assert "gone.mp4 cannot be read" in done.stdout and "Fix: correct `source`" in done.stdout
    ((_, finding),) = Doctor(lambda: parse_config(b"sorce = 1")).examine(["settings"])
    assert (finding.level, finding.fix) == ("fail", "did you mean source?")
    (finding,) = findings("camera", source="/dev/video-that-is-not-there")
    assert finding.level == "fail" and "v4l2-ctl" in finding.fix


def test_an_illegal_instruction_and_a_damaged_model_are_explained(tmp_path, monkeypatch):
    crash = "import os, resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); os.kill(os.getpid(), 4)  # SIGILL"
    (tmp_path / "onnxruntime.py").write_text(crash)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep if "PYTHONPATH" in os.environ else None)
    folder = shutil.copytree(find_model("captions", "default").folder, tmp_path / "mine")
    (folder / "net.float.onnx").write_bytes(b"rot")
    onnx, tflite, models = findings("runtimes", "models", captions={"model": str(folder)})
    assert "instruction that this processor lacks" in onnx.found and tflite.level == "ok"
    assert "net.float.onnx: does not match" in models.found and "again" in models.fix


def test_the_server_check_tells_a_good_token_from_a_bad_one(tmp_path):
    with running(tmp_path) as server:
        tokens = server.device().token, "wrong"
        good, bad = (findings("server", sync={"server": server.url, "token": token})[0] for token in tokens)
    assert (good.level, bad.level) == ("ok", "fail") and "edgekit token add" in bad.fix


@pytest.mark.parametrize(("free_bytes", "level"), [(1e7, "fail"), (1e8, "warn"), (1e10, "ok")])
def test_a_filling_disk(monkeypatch, tmp_path, free_bytes, level):
    monkeypatch.setattr(doctor, "free_bytes", lambda folder: free_bytes)
    assert findings("disk", data=str(tmp_path))[0].level == level


@pytest.mark.parametrize(
    ("flags", "degrees_c", "level", "word"),
    [
        (0, 50, "ok", ""),
        (0x50005, 50, "fail", "power"),
        (0x50000, 50, "warn", "power"),
        (0xE0000, 70, "warn", "fan"),
        (None, 85, "warn", "fan"),
    ],
)
def test_throttling_is_put_down_to_its_cause(flags, degrees_c, level, word):
    (finding,) = throttling_findings(flags, degrees_c)
    assert finding.level == level and word in finding.fix


def chosen(model, **options):
    loaded = Engine(model, threads=1, **options)
    return loaded.backend, loaded.precision


def test_auto_uses_the_winner_of_bench(edgekit):
    rows = [json.loads(line) for line in edgekit("bench", "--model", "default", "--json").stdout.splitlines()]
    for task in ("captions", "style"):
        timed = [row for row in rows if row["task"] == task]
        assert len({(row["backend"], row["precision"]) for row in timed}) == 4
        best = min(timed, key=lambda row: row["ms"])
        assert best["winner"] and chosen(find_model(task, "default")) == (best["backend"], best["precision"])


def test_a_ranking_yields_to_what_is_asked_for_and_installed(monkeypatch):
    model, order = find_model("style", "paper"), [("tflite", "float"), ("onnx", "float"), ("tflite", "int8")]
    assert chosen(model) == ("onnx", "int8")
    bench.keep_ranking(model, [bench.Timing(*variant, 1) for variant in order])
    assert [chosen(model), chosen(model, backend="onnx"), chosen(model, precision="int8")] == order
    assert chosen(find_model("captions", "default")) == ("onnx", "int8")
    monkeypatch.setattr(engine, "tflite_package", lambda: None)
    assert chosen(model) == ("onnx", "float")
    engine.rankings_file().write_bytes(b"\xff torn")
    assert chosen(model) == ("onnx", "int8")
