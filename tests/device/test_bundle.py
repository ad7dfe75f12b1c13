import json
import os
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import msgspec
import pytest
from packaging.requirements import Requirement

from edgekit.cards import find_model
from edgekit.config import parse_config
from edgekit.device import DeviceError, signing
from edgekit.device.archive import open_bundle
from edgekit.device.boards import FIRMWARE, Board, board_names, config_text, load_board
from edgekit.device.bundling import Contents, make_bundle, own_files
from edgekit.device.wheels import Target
from tests.device.bundles import make_wheel

ARM = "manylinux_2_28_aarch64"


@pytest.fixture
def index(tmp_path, monkeypatch):
    """pip's only source: an empty wheel for each of edgekit's requirements."""
    (folder := tmp_path / "private-index").mkdir()
    for name in {Requirement(each).name for each in metadata.requires("edgekit")} - {"numpy", "rapidocr"}:
        make_wheel(folder, name, "999")
    make_wheel(folder, "rapidocr", "999", ["a-library-that-is-not-needed"])
    make_wheel(folder, "opencv-python-headless", "4.11")
    for python in ("cp310", "cp311", "cp313"):
        make_wheel(folder, "numpy", "2", tag=f"{python}-{python}-{ARM}")
        make_wheel(folder, "numpy", "3", tag=f"{python}-{python}-manylinux_2_99_aarch64")
    make_wheel(folder, "numpy", "1.26", tag=f"cp310-cp310-{ARM}")
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(folder)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return folder


def test_a_bundle_has_each_pythons_wheels_and_makes_the_key_once(edgekit, index, tmp_path):
    done = edgekit("bundle", "--board", "pi-zero2w", "-o", path := tmp_path / "zero.bundle", "--json")
    key_file = signing.default_key_path()
    assert str(key_file) in done.stderr and key_file.stat().st_mode & 0o777 == 0o600
    manifest = signing.verify(path, [signing.public_key(signing.load_key(key_file))])
    assert json.loads(done.stdout)["pythons"] == list(manifest.wheels) == ["3.11", "3.13"]
    assert set(manifest.wheels["3.13"]) - set(manifest.wheels["3.11"]) == {
        f"wheels/numpy-2-cp313-cp313-{ARM}.whl"
    }
    assert not re.search("rapidocr|torch|fastapi", str(manifest.wheels))
    with open_bundle(path) as bundle:
        assert "edgekit/models/captions/default/net.int8.tflite" in manifest.files
        assert b"MemoryMax=320M" in bundle.read("system/edgekit.service")
        assert not any(os.fsencode(index) in bundle.read(name) for name in manifest.files)
    with pytest.raises(FileExistsError):
        signing.make_key(key_file)


def test_a_jetson_takes_the_owners_gpu_wheel_or_says_that_it_will_not_use_the_gpu(index, tmp_path, key):
    board, notices, path = load_board("jetson-orin"), [], tmp_path / "orin.bundle"
    gpu = make_wheel(tmp_path, "onnxruntime-gpu", "1.23", ["numpy"], "cp310-cp310-linux_aarch64")
    manifest = make_bundle(board, path, key, Contents(gpu_wheel=gpu), notices.append)
    names = {"-".join(name[len("wheels/") :].split("-")[:2]) for name in manifest.wheels["3.10"]}
    assert {"onnxruntime_gpu-1.23", "numpy-1.26", "rapidocr-999"} <= names and "onnxruntime-999" not in names
    assert "CPU" not in str(notices)
    refusals = {
        make_wheel(
            tmp_path, "onnxruntime-gpu", "1.17", tag="cp38-cp38-linux_aarch64"
        ): r"not built for Python 3\.10",
        make_wheel(tmp_path, "onnxruntime-gpu", "1.23", tag="cp310-cp310-linux_x86_64"): "aarch64",
        make_wheel(tmp_path, "onnxruntime", "1.23"): "needs onnxruntime_gpu",
        shutil.copy(gpu, tmp_path / "download.whl"): "renamed",
    }
    for wheel, cause in refusals.items():
        with pytest.raises(DeviceError, match=cause):
            make_bundle(board, path, key, Contents(gpu_wheel=wheel))
    shutil.rmtree(index)
    with pytest.raises(DeviceError, match=r"pip could not fetch the aarch64 wheels for Python 3\.10"):
        make_bundle(board, path, key, Contents(read=False), notices.append)
    assert "will run on the CPU" in str(notices)
    assert signing.verify(path, None) == manifest


def test_markers_are_judged_for_the_target(index, tmp_path):
    needs = [
        'numpy; platform_machine == "aarch64" and python_version < "3.11"',
        'rich; platform_machine != "aarch64"',
    ]
    make_wheel(index, "top", requires=needs)
    wheels = Target(load_board("jetson-orin").systems[0], "aarch64").resolve([Requirement("top")], tmp_path)
    assert [wheel.name.partition("-")[0] for wheel in wheels] == ["numpy", "top"]


def test_an_own_model_becomes_the_devices_default(tmp_path):
    folder = shutil.copytree(find_model("style", "paper").folder, tmp_path / "mine")
    card = json.loads((folder / "card.json").read_bytes()) | {"name": "comics"}
    (folder / "card.json").write_text(json.dumps(card))
    files = own_files(load_board("pi4"), [folder / "net.int8.onnx"])
    for name in ("default", "comics"):
        assert json.loads(files[f"edgekit/models/style/{name}/card.json"]) == card
    with pytest.raises(DeviceError, match="mistyped: no such model"):
        own_files(load_board("pi4"), [folder / "mistyped"])


def test_the_owners_computer_checks_a_bundle_against_the_owners_key(edgekit, index, tiny, tmp_path):
    edgekit("bundle", "--board", "pi-zero2w", "--python", "3.11", "-o", own := tmp_path / "own.bundle")
    assert "trusted signature" in edgekit("update", "--check", own).stdout
    assert "not trusted" in edgekit("update", "--check", tiny, status=1).stderr


@pytest.mark.parametrize("name", ["pi-zero2w", "pi4", "pi5", "jetson-orin"])
def test_each_profile_gives_a_valid_configuration_for_each_camera(name):
    board = load_board(name)
    assert board.name == name and {"usb", "hdmi-stick", "csi"} <= set(board.cameras)
    assert ("tc358743" in board.cameras) == (board.family == "pi")
    for camera in board.cameras:
        assert parse_config(config_text(board.config(camera)).encode()) == board.config(camera)
    assert board.cameras["csi"].capture.size[0] % 128 == 0


def test_a_bundle_of_each_format_still_opens(key):
    manifest = signing.verify(path := Path(__file__).with_name("format-1.bundle"), [signing.public_key(key)])
    with open_bundle(path) as bundle:
        assert msgspec.json.decode(bundle.read("board.json"), type=Board).name == manifest.board == "pi4"


def test_a_mistaken_profile_is_explained(tmp_path):
    with pytest.raises(DeviceError, match=", ".join(board_names())):
        load_board("pi3")
    (path := tmp_path / "mine.toml").write_text(
        (FIRMWARE / "boards/pi4.toml").read_text().replace("fps", "fsp")
    )
    with pytest.raises(DeviceError, match="fsp"):
        load_board(str(path))


@pytest.mark.parametrize(
    ("program", "answer", "cause"),
    [
        ("getconf", "32", "32-bit"),
        ("head", "# R32 (release)", "JetPack 4"),
        ("head", "# R35 (release)", "JetPack 5"),
    ],
)
def test_a_bundle_refuses_an_unsupported_system_and_no_other(tmp_path, bundle, program, answer, cause):
    def run_with(said):
        (tmp_path / program).write_text(f"#!/bin/sh\necho '{said}'\n")
        (tmp_path / program).chmod(0o755)
        environment = {"PATH": f"{tmp_path}:{os.defpath}"}
        # --help ends it before it would install anything.
        return subprocess.run(["sh", bundle, "--help"], env=environment, capture_output=True, text=True)

    assert cause in run_with(answer).stderr
    # The system's Python has none of edgekit's libraries, so this also shows that the installer needs none.
    assert "Installs edgekit" in run_with("# R38 (release)").stdout
