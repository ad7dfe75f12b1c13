"""Signed bundles for tests, made without fetching anything."""

import os
import sysconfig
import time
import zipfile
from unittest.mock import patch

import msgspec

from edgekit.device import bundling
from edgekit.device.archive import open_bundle
from edgekit.device.boards import Board, load_board
from edgekit.device.release import PYTHON

# As small as a release can be. Its `doctor` says what doctor.json says.
TINY = {
    "edgekit/__init__.py": b"",
    "edgekit/device/__init__.py": b"",
    "edgekit/device/preload.py": b"",
    "doctor.json": b"",
    "bin/edgekit": b'#!/bin/sh\ncat "${0%/bin/edgekit}/doctor.json"\n',
    "system/edgekit.service": b"[Install]\nWantedBy=multi-user.target\n",
}


def make_wheel(folder, name, version="1", requires=(), tag="py3-none-any", files=None):
    stem = f"{name.replace('-', '_')}-{version}"
    lines = [
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}",
        *(f"Requires-Dist: {r}" for r in requires),
    ]
    with zipfile.ZipFile(path := folder / f"{stem}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, ""]))
        wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        for member, content in (files or {}).items():
            wheel.writestr(member, content)
    return path


def board_here(name="pi4"):
    return msgspec.structs.replace(load_board(name), machine=os.uname().machine)


def whole_bundle(path, key, board="pi4", python=PYTHON):
    """The real edgekit. Its one wheel lends it the libraries that the tests run on."""
    wheel = make_wheel(
        path.parent, "lent", files={"lent-1.data/purelib/lent.pth": sysconfig.get_path("purelib")}
    )
    board = board_here(board)
    bundling.write_bundle(path, board, bundling.own_files(board), {python: [wheel]}, key)
    return path


def tiny_bundle(path, key, board="pi4"):
    board = board_here(board)
    files = {**TINY, bundling.BOARD_NAME: msgspec.json.encode(board)}
    bundling.write_bundle(path, board, files, {PYTHON: [make_wheel(path.parent, "tiny")]}, key)
    return path


def variant(bundle, path, key, additions, store_format=1):
    """A later release: the same bundle, with bytes added to some of its files."""
    with open_bundle(bundle) as opened:
        files = {name: opened.read(name) + additions.get(name, b"") for name in opened.manifest.files}
        manifest = opened.manifest
    board = msgspec.json.decode(files[bundling.BOARD_NAME], type=Board)
    (wheel_folder := path.with_suffix(".wheels") / "wheels").mkdir(parents=True)
    for name in {name for names in manifest.wheels.values() for name in names}:
        (wheel_folder.parent / name).write_bytes(files.pop(name))
    wheels = {
        python: [wheel_folder.parent / name for name in names] for python, names in manifest.wheels.items()
    }
    with (
        patch.object(bundling, "STORE_FORMAT", store_format),
        patch.object(bundling, "time", wraps=time) as clock,
    ):
        clock.time.return_value = max(time.time(), manifest.created_s + 1)
        bundling.write_bundle(path, board, files, wheels, key)
    return path
