"""Unpacks a bundle into a release: a virtual environment of its own, made without pip or a network."""

import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path

from edgekit.device import DeviceError
from edgekit.device.archive import CHUNK_BYTES, MANIFEST_NAME, Bundle, Manifest, open_bundle
from edgekit.device.layout import Layout, point
from edgekit.device.service import run

PYTHON = "{}.{}".format(*sys.version_info)
SPARE_BYTES = 100 << 20
_UNPACKED_RATIO = 3.2
"""Of the runtime's wheels, with room to spare."""
# Units that must work when the release on trial does not.
_RESCUERS = ("edgekit-recover.service", "edgekit-update.service", "edgekit-update.timer")
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


def check_fit(manifest: Manifest) -> None:
    if manifest.machine != os.uname().machine:
        raise DeviceError(f"this bundle is for {manifest.machine}, and this system is {os.uname().machine}")
    if PYTHON not in manifest.wheels:
        raise DeviceError(
            f"this system has Python {PYTHON}, and the bundle has wheels for {' and '.join(manifest.wheels)};"
            f" make one with `edgekit bundle --board {manifest.board} --python {PYTHON}`"
        )


def require_room(folder: Path, needed_bytes: float, purpose: str) -> None:
    short_bytes = needed_bytes + SPARE_BYTES - shutil.disk_usage(folder).free
    if short_bytes > 0:
        raise DeviceError(f"{folder}: free {short_bytes / 1e6:,.0f} MB more for {purpose}")


def unpack(path: Path, layout: Layout) -> Path:
    """Returns the release's folder. What an interrupted attempt left there is thrown away."""
    with open_bundle(path) as bundle:
        manifest = bundle.manifest
        check_fit(manifest)
        folder = layout.releases / manifest.release
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        wheels = manifest.wheels[PYTHON]
        wheel_bytes = sum(bundle.archive.getinfo(name).file_size for name in wheels)
        require_room(folder, _UNPACKED_RATIO * wheel_bytes, "the new version")
        # With the system's own Python: 3.10 would link to the running release's, which is deleted later.
        run(Path(sys.executable).resolve(), "-I", "-m", "venv", "--without-pip", folder)
        packages = folder / f"lib/python{PYTHON}/site-packages"
        for name in wheels:
            _install_wheel(bundle, name, packages, folder)
        for name in manifest.files:
            if not name.startswith(("wheels/", "__main__")):
                target = (packages if name.startswith("edgekit") else folder) / name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(bundle.read(name))
    (folder / "bin/edgekit").chmod(0o755)
    (folder / MANIFEST_NAME).write_text(json.dumps(asdict(manifest)))
    run(folder / "bin/python", "-I", "-m", "edgekit.device.preload")
    os.sync()
    return folder


def _install_wheel(bundle: Bundle, name: str, packages: Path, scratch: Path) -> None:
    """Leaves out a wheel's scripts and headers, which edgekit has no use for."""
    # Seeking inside a member reads it again from its start, and the smallest board has no memory to spare.
    with tempfile.TemporaryFile(dir=scratch) as copy:
        with bundle.open(name) as member:
            shutil.copyfileobj(member, copy, CHUNK_BYTES)
        with zipfile.ZipFile(copy) as wheel:
            for entry in wheel.infolist():
                entry.filename = _WHEEL_DATA.sub("", entry.filename)
                if entry.filename and not entry.filename.partition("/")[0].endswith(".data"):
                    wheel.extract(entry, packages)


def manifest_of(release: Path) -> Manifest:
    return Manifest.parse((release / MANIFEST_NAME).read_bytes())


def link_into_system(layout: Layout, release: Path) -> list[str]:
    """Installs and enables the units through `current` and `good`, so that they switch with the release.

    Returns the enabled ones.
    """
    point(layout.root / "usr/local/bin/edgekit", layout.current / "bin/edgekit")
    enabled = []
    for file in sorted((release / "system").iterdir()):
        source = (layout.good if file.name in _RESCUERS else layout.current) / "system" / file.name
        if file.suffix == ".rules":
            point(layout.root / "etc/udev/rules.d" / file.name, source)
        elif file.suffix in (".service", ".timer"):
            # Not in /etc, where `systemctl disable` would delete the unit itself.
            unit = layout.root / "usr/local/lib/systemd/system" / file.name
            for target in re.findall(r"^WantedBy=(\S+)", file.read_text(), re.MULTILINE):
                wanted = layout.units / f"{target}.wants" / file.name
                if not unit.is_symlink():  # what the owner has disabled stays so
                    point(wanted, unit)
                if wanted.is_symlink():
                    enabled.append(file.name)
            point(unit, source)
    return enabled
