"""Makes a bundle from the running installation: edgekit is not fetched from any index."""

import hashlib
import json
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

import edgekit
from edgekit.cards import CARD_NAME, find_model, read_card
from edgekit.config import with_settings
from edgekit.device import DeviceError
from edgekit.device.archive import MANIFEST_NAME, NAME_PATTERN, Manifest
from edgekit.device.boards import FIRMWARE, Board, System, config_text
from edgekit.device.signing import blank_seal, sign
from edgekit.device.wheels import Target, requirements_of
from edgekit.store.database import FORMAT as STORE_FORMAT

Files = dict[str, Path | bytes]

BOARD_NAME = "board.json"
CONFIG_NAME = "config.toml"
_READER = "rapidocr"
# Wheels built for a Jetson's GPU may be built against numpy 1, and any other runs on it too.
_FOR_GPU = ("numpy<2", "opencv-python-headless<4.12")


@dataclass(frozen=True)
class Contents:
    """What goes into a bundle besides edgekit."""

    read: bool | None = None
    """None leaves it to the board."""
    models: Sequence[Path] = ()
    gpu_wheel: Path | None = None
    pythons: Sequence[str] = ()
    """In place of those that the board's systems have."""


def make_bundle(
    board: Board,
    path: Path,
    key: Ed25519PrivateKey,
    contents: Contents | None = None,
    on_notice: Callable[[str], None] = lambda message: None,
) -> Manifest:
    contents = contents or Contents()
    if path.is_dir() or not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise DeviceError(f"{path}: name a file, in a folder that exists")
    targets = [Target(system, board.machine) for system in _systems(board, contents.pythons)]
    files = own_files(board, contents.models)
    if contents.gpu_wheel:
        _check_gpu_wheel(contents.gpu_wheel, board, targets)
    elif board.family == "jetson":
        on_notice(
            "The models will run on the CPU. To use the GPU, give NVIDIA's onnxruntime with --gpu-wheel."
        )
    # Beside the result, because /tmp is often in memory.
    with tempfile.TemporaryDirectory(prefix=".edgekit-", dir=path.parent) as scratch:
        wheels = {}
        for target in targets:
            on_notice(f"Fetching the {board.machine} wheels for Python {target.python}")
            read = board.read if contents.read is None else contents.read
            wheels[target.python] = _wheels(target, Path(scratch), read, contents.gpu_wheel)
        manifest = write_bundle(partial := Path(scratch, "bundle"), board, files, wheels, key)
        partial.replace(path)
    return manifest


def own_files(board: Board, models: Sequence[Path] = ()) -> Files:
    """All of a bundle's members but the wheels."""
    package = Path(edgekit.__file__).parent
    files: Files = {**_tree(package, "edgekit"), **_tree(FIRMWARE, "edgekit_firmware")}
    config = board.config()
    for task, name, members in map(_own_model, models):
        # Under `default` too, a model needs no setting, and so comes and goes with its release.
        for alias in [name] if task == "lines" else [name, "default"]:
            prefix = f"edgekit/models/{task}/{alias}/"
            files = {member: source for member, source in files.items() if not member.startswith(prefix)}
            files.update({prefix + member: content for member, content in members.items()})
        if task == "lines":
            config = with_settings(config, {"lines": {"model": name}})
    return {
        **files,
        **_tree(FIRMWARE / "system", "system"),
        "system/edgekit.service": board.service_unit(),
        "bin/edgekit": FIRMWARE / "setup/launcher.sh",
        "__main__.py": b"from edgekit.device.install import main\n\nmain()\n",
        BOARD_NAME: msgspec.json.encode(board),
        CONFIG_NAME: config_text(config).encode(),
    }


def write_bundle(
    path: Path, board: Board, files: Files, wheels: Mapping[str, Iterable[Path]], key: Ed25519PrivateKey
) -> Manifest:
    """`wheels` has those of each Python. One that several share is stored once."""
    members = {python: {f"wheels/{wheel.name}": wheel for wheel in each} for python, each in wheels.items()}
    files = {**files, **{name: wheel for each in members.values() for name, wheel in each.items()}}
    hashes = {}
    path.write_bytes((FIRMWARE / "setup/header.sh").read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        for name, source in sorted(files.items()):
            content = source if isinstance(source, bytes) else source.read_bytes()
            hashes[name] = hashlib.sha256(content).hexdigest()
            method = zipfile.ZIP_STORED if name.endswith(".whl") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method)
        created_s = int(time.time())
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(created_s))
        manifest = Manifest(
            release=f"{edgekit.__version__}-{stamp}-{hashlib.sha256(str(hashes).encode()).hexdigest()[:6]}",
            created_s=created_s,
            board=board.name,
            machine=board.machine,
            store_format=STORE_FORMAT,
            wheels={python: list(each) for python, each in members.items()},
            files=hashes,
        )
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), json.dumps(asdict(manifest), indent=1))
        archive.comment = blank_seal(key)
    sign(path, key)
    return manifest


def _tree(folder: Path, prefix: str) -> Files:
    files: Files = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            files[f"{prefix}/{path.relative_to(folder).as_posix()}"] = path
    return files


def _own_model(path: Path) -> tuple[str, str, dict[str, bytes]]:
    if not path.exists():
        raise DeviceError(f"{path}: no such model; give its folder, or one of its files")
    card_path = path if path.suffix == ".json" else (path if path.is_dir() else path.parent) / CARD_NAME
    card = read_card(card_path)
    model = find_model(card.task, card_path)
    if card.task not in ("captions", "style", "lines") or not re.fullmatch(NAME_PATTERN, card.name):
        raise DeviceError(f"{path}: needs to be a captions, style or lines model with a plain name")
    members = {name: model.read(name) for name in card.files}
    return card.task, card.name, {**members, CARD_NAME: card_path.read_bytes()}


def _systems(board: Board, pythons: Sequence[str]) -> list[System]:
    known = {system.python: system for system in board.systems}
    oldest_glibc = min(system.glibc for system in board.systems)
    for python in pythons:
        if not re.fullmatch(r"3\.[1-9][0-9]", python):
            raise DeviceError(f"--python {python}: edgekit needs 3.10 or later, written like 3.12")
    return [
        known.get(python) or System(name=python, python=python, glibc=oldest_glibc)
        for python in dict.fromkeys(pythons or known)
    ]


def _check_gpu_wheel(wheel: Path, board: Board, targets: Sequence[Target]) -> None:
    if board.family != "jetson":
        raise DeviceError(f"--gpu-wheel is for a Jetson; {board.title} runs the models on its CPU")
    try:
        name = parse_wheel_filename(wheel.name)[0]
        requirements_of(wheel)
    except (InvalidWheelFilename, zipfile.BadZipFile) as error:
        raise DeviceError(f"{wheel}: not a wheel, or renamed or damaged ({error})") from error
    if name != "onnxruntime-gpu":
        raise DeviceError(f"{wheel}: this is {name}; the GPU needs onnxruntime_gpu, built for your JetPack")
    for target in targets:
        if not target.accepts(wheel):
            raise DeviceError(f"{wheel}: not built for Python {target.python} on {board.machine}")


def _wheels(target: Target, scratch: Path, read: bool, gpu_wheel: Path | None) -> list[Path]:
    declared = target.applying(metadata.requires("edgekit") or [], ["tflite", *(["read"] if read else [])])
    wanted = [requirement for requirement in declared if requirement.name != _READER]
    # Only the reader's model file is used, so its libraries stay behind.
    wheels = target.download(set(declared) - set(wanted), scratch, "--no-deps") if declared != wanted else []
    if gpu_wheel:
        wanted = [requirement for requirement in wanted if requirement.name != "onnxruntime"]
        wanted += [*target.applying(requirements_of(gpu_wheel)), *map(Requirement, _FOR_GPU)]
        wheels.append(gpu_wheel)
    return wheels + target.resolve(wanted, scratch)
