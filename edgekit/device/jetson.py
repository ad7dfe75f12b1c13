"""Prepares the root file system of a `Linux_for_Tegra` folder, for NVIDIA's flash script."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from edgekit.device import DeviceError
from edgekit.device.archive import Manifest
from edgekit.device.layout import point, write_whole

FOLDER = "/boot/edgekit"
SETUP_UNIT = "edgekit-setup.service"
_UNITS = "etc/systemd/system"
_OLD_JETPACKS = {"32": 4, "34": 5, "35": 5}


def check_tree(tree: Path, manifest: Manifest) -> None:
    rootfs = tree / "rootfs"
    if not (rootfs / "etc").is_dir():
        raise DeviceError(
            f"{tree}: no root file system here; give Linux_for_Tegra, with NVIDIA's sample root file system"
            " unpacked into rootfs/ and apply_binaries.sh run"
        )
    release_file = rootfs / "etc/nv_tegra_release"
    release = re.match(
        r"# R(\d+)", release_file.read_text(errors="replace") if release_file.is_file() else ""
    )
    if release and release[1] in _OLD_JETPACKS:
        raise DeviceError(f"{tree}: this is JetPack {_OLD_JETPACKS[release[1]]}; edgekit needs JetPack 6")
    link = rootfs / "usr/bin/python3"
    python = link.readlink().name.removeprefix("python") if link.is_symlink() else ""
    if re.fullmatch(r"3\.\d+", python) and python not in manifest.wheels:
        raise DeviceError(f"{tree}: its Python is {python}; make the bundle with --python {python}")
    for name in (FOLDER[1:], f"{_UNITS}/multi-user.target.wants"):
        # A link in the tree is meant for the board, but here it would lead into this computer's own system.
        if not (rootfs / name).resolve().is_relative_to(rootfs.resolve()):
            raise DeviceError(f"{rootfs / name}: a link leads out of the root file system")


def waits_for_wizard(tree: Path) -> bool:
    """Whether the board would boot into NVIDIA's questions, which hold up every service."""
    target = tree / "rootfs" / _UNITS / "default.target"
    return target.is_symlink() and "oem-config" in target.readlink().name


def prepare(tree: Path, files: Mapping[str, bytes | Path]) -> None:
    folder, units = tree / "rootfs" / FOLDER[1:], tree / "rootfs" / _UNITS
    try:
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        for name, content in files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                write_whole(folder / name, content, 0o600)
        write_whole(units / SETUP_UNIT, (folder / SETUP_UNIT).read_bytes())
        point(units / "multi-user.target.wants" / SETUP_UNIT, units.resolve() / SETUP_UNIT)
    except PermissionError as error:
        raise DeviceError(f"{tree}: its root file system belongs to root; run this with sudo") from error
