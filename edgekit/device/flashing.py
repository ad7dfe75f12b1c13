"""Turns a stock image and a bundle into a card, an image file, or a Jetson's root file system."""

import errno
import json
import tempfile
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import msgspec

from edgekit.config import parse_config
from edgekit.device import DeviceError, drives, jetson, pi
from edgekit.device.archive import open_bundle, sha256_of
from edgekit.device.boards import Board
from edgekit.device.bundling import BOARD_NAME, CONFIG_NAME
from edgekit.device.choices import Choices, settings_for
from edgekit.device.fat import Fat
from edgekit.device.images import Advance, Image, open_image, reads_back, write_image
from edgekit.device.service import run
from edgekit.device.signing import verify

Progress = Callable[[str, float], AbstractContextManager[Advance]]


@dataclass(frozen=True)
class Plan:
    """What is about to be written."""

    release: str
    board: str
    target: str
    erases: str | None
    """The card's model and size, or that a file is there."""
    first_boot: str
    files: list[str]
    notices: list[str]


class Flasher:
    """Checks the bundle and the choices when it is made. `trusted` is as for `signing.verify`."""

    def __init__(self, bundle: Path, choices: Choices, trusted: Collection[str] | None) -> None:
        self._bundle, self._manifest = bundle, verify(bundle, trusted)
        with open_bundle(bundle) as opened:
            self._board = board = msgspec.json.decode(opened.read(BOARD_NAME), type=Board)
            bundled = parse_config(opened.read(CONFIG_NAME))
            # The bundle's own scripts, which agree with its installer whatever release is flashing it.
            self._scripts = {
                name: opened.read(f"edgekit_firmware/setup/{name}")
                for name in ("setup.sh", "hook.sh", "firstrun.sh", jetson.SETUP_UNIT)
            }
        self._settings = settings_for(choices, board, bundled, self._manifest.files)
        source = parse_config((self._settings.config or "").encode()).source
        self._config_txt = [*board.config_txt, *board.camera_named(choices.camera, str(source)).config_txt]
        self._notices = []
        if choices.user and not choices.ssh_key_files:
            self._notices.append(f"{choices.user} gets no password; to log in, add --ssh-key.")
        if board.family == "jetson" and not any("onnxruntime_gpu" in name for name in self._manifest.files):
            self._notices.append("This bundle has no GPU wheel, so the models will run on the CPU.")

    def flash(
        self,
        image: Path,
        target: Path,
        approve: Callable[[Plan], bool],
        progress: Progress = lambda label, total: nullcontext(lambda done: None),
    ) -> bool:
        """Touches the target only once `approve` has said yes. Returns whether it did."""
        image.stat()
        if image.is_dir() != (self._board.family == "jetson"):
            needed = "a Raspberry Pi OS image" if image.is_dir() else "the Linux_for_Tegra folder"
            raise DeviceError(f"{image}: this bundle is for the {self._board.title}, which needs {needed}")
        if image.is_dir():
            return self._flash_tree(image, target, approve)
        with open_image(image) as source, tempfile.TemporaryDirectory(prefix="edgekit-") as scratch:
            is_card, erases = target.is_block_device(), self._check_target(source, target)
            first_boot, written = self._prepare_front(source, front := Path(scratch, "front.img"))
            if not approve(self._plan(target, erases, first_boot, written)):
                return False
            if is_card:
                with drives.open_card(target) as card:
                    _write(source, front, card, target, progress)
            else:
                # Mode 600, for the secrets in it. It takes the target's name only when it is whole.
                with tempfile.TemporaryDirectory(prefix=".edgekit-", dir=target.resolve().parent) as beside:
                    (partial := Path(beside, "image")).touch(0o600)
                    with partial.open("r+b") as file:
                        _write(source, front, file, target, progress)
                    partial.replace(target.resolve())
        return True

    def _prepare_front(self, source: Image, front: Path) -> tuple[str, list[str]]:
        """Returns how first boot will start, and the names of the files that were written."""
        files = self._files(pi.FOLDER, "hook.sh")
        try:
            source.save_front(front)
            boot = Fat(front, source.table.boot_start)
            first_boot = pi.prepare(
                boot, files, self._settings, self._config_txt, self._scripts["firstrun.sh"]
            )
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise DeviceError(
                f"{tempfile.gettempdir()}: no room to prepare the boot partition, which takes up to"
                f" {source.table.boot_end / 1e6:,.0f} MB; free some space, or set TMPDIR to another folder"
            ) from error
        if front.stat().st_size != source.table.boot_end:
            raise DeviceError(f"{source.path}: its boot file system is larger than its partition")
        return first_boot, boot.written

    def _check_target(self, source: Image, target: Path) -> str | None:
        inputs = [source.path, self._bundle]
        if target.exists() and any(map(target.samefile, inputs)):
            raise DeviceError(f"{target}: this is the image or the bundle itself; name a new file or a card")
        if target.is_block_device():
            return drives.check_card(target, source.table.end, inputs).title
        if target.resolve().parent == Path("/dev") or target.is_relative_to("/dev/disk"):
            raise DeviceError(f"{target}: no such card; `lsblk` lists the disks")
        if (target.exists() and not target.is_file()) or not target.resolve().parent.is_dir():
            raise DeviceError(f"{target}: name a card, or a file in a folder that exists")
        if target.suffix.lower() in (".xz", ".gz", ".zip"):
            raise DeviceError(f"{target}: the image is written uncompressed; end its name in .img")
        return "a file that is there already" if target.exists() else None

    def _flash_tree(self, tree: Path, target: Path, approve: Callable[[Plan], bool]) -> bool:
        jetson.check_tree(tree, self._manifest)
        in_place = target.exists() and target.samefile(tree)
        if not in_place and (target.exists() or target.resolve().is_relative_to(tree.resolve())):
            raise DeviceError(
                f"{target}: name a new folder for a copy, or {tree} itself to prepare it in place"
            )
        if self._bundle.resolve().is_relative_to((target / "rootfs" / jetson.FOLDER[1:]).resolve()):
            raise DeviceError(
                f"{self._bundle}: this folder is about to be replaced; move the bundle out of it"
            )
        if jetson.waits_for_wizard(tree):
            self._notices.append(
                "The board will wait at NVIDIA's set-up wizard. To skip it, read NVIDIA's licence and run"
                " tools/l4t_create_default_user.sh before flashing."
            )
        files = self._files(jetson.FOLDER)
        if not approve(
            self._plan(target, None, "systemd", [f"rootfs{jetson.FOLDER}/{name}" for name in files])
        ):
            return False
        if not in_place:
            run("cp", "--archive", "--reflink=auto", "--no-target-directory", "--", tree.resolve(), target)
        jetson.prepare(target, files)
        return True

    def _files(self, folder: str, *scripts: str) -> dict[str, bytes | Path]:
        with self._bundle.open("rb") as file:
            checksum = f"{sha256_of(file)}  edgekit.bundle\n"
        return {
            "edgekit.bundle": self._bundle,
            "edgekit.sha256": checksum.encode(),
            "settings.json": json.dumps(asdict(self._settings), indent=1).encode(),
            jetson.SETUP_UNIT: self._scripts[jetson.SETUP_UNIT].replace(b"@FOLDER@", folder.encode()),
            **{name: self._scripts[name] for name in ("setup.sh", *scripts)},
        }

    def _plan(self, target: Path, erases: str | None, first_boot: str, files: list[str]) -> Plan:
        return Plan(
            self._manifest.release, self._board.title, str(target), erases, first_boot, files, self._notices
        )


def _write(source: Image, front: Path, file: IO[bytes], target: Path, progress: Progress) -> None:
    is_card = target.is_block_device()
    try:
        with progress("Writing", source.table.end) as advance:
            written = write_image(source.chunks(front), file, advance, is_card=is_card)
        with progress("Reading back", written.size_bytes) as advance:
            if not reads_back(file, written, advance, is_card=is_card):
                raise DeviceError(f"{target}: it reads back wrong, so it is failing or fake; use another")
    except OSError as error:
        outcome = "the image on it is not whole" if is_card else "nothing was written"
        raise DeviceError(f"{target}: {error.strerror}; {outcome}") from error
