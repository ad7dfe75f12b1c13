"""Signed bundles for tests, made without fetching anything."""

import time
from unittest.mock import patch

import msgspec

from edgekit.device import bundling
from edgekit.device.archive import open_bundle
from edgekit.device.boards import Board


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
