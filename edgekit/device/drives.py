"""Decides whether a block device is a card that may be overwritten."""

import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from edgekit.device import DeviceError
from edgekit.device.service import run

_COLUMNS = "NAME,TYPE,SIZE,VENDOR,MODEL,RM,HOTPLUG,TRAN,RO,MOUNTPOINT"
_SYSTEM_MOUNTS = ("/", "/boot", "/boot/efi", "/boot/firmware", "/home", "/usr", "/var", "[SWAP]")


class Drive(msgspec.Struct, frozen=True):
    """As lsblk describes it."""

    name: str
    type: str
    size: int | None = None
    vendor: str | None = None
    model: str | None = None
    rm: bool = False
    hotplug: bool = False
    tran: str | None = None
    ro: bool = False
    mountpoint: str | None = None
    children: "list[Drive]" = []  # Python 3.10 resolves no string inside list[]

    @property
    def title(self) -> str:
        maker = " ".join(f"{self.vendor or ''} {self.model or ''}".split())
        return (
            f"{maker or ('loop device' if self.type == 'loop' else 'card')}, {(self.size or 0) / 1e9:.1f} GB"
        )

    def parts(self) -> Iterator["Drive"]:
        yield self
        for child in self.children:
            yield from child.parts()

    def objection(self, needed_bytes: int) -> str | None:
        mounts = [part.mountpoint for part in self.parts() if part.mountpoint]
        if any(mount in _SYSTEM_MOUNTS for mount in mounts):
            return "this computer's system is on it"
        if self.type not in ("disk", "loop"):
            return "it is only a part of a disk; name the whole card, such as /dev/sdb or /dev/mmcblk0"
        if not (self.rm or self.hotplug or self.tran == "usb" or self.name.startswith(("mmcblk", "loop"))):
            return "it is built into this computer, not a card; `lsblk` lists the disks"
        if mounts:
            return f"it is mounted at {', '.join(mounts)}; unmount it first"
        if any(part.type not in ("disk", "loop", "part") for part in self.parts()):
            return "it is in use, by LVM, RAID or encryption"
        if self.ro:
            return "it is read-only; slide the card's lock switch"
        if not self.size:
            return "there is no card in it"
        if self.size < needed_bytes:
            return f"it is too small for the image's {needed_bytes / 1e9:.1f} GB"
        return None


class _Listing(msgspec.Struct):
    blockdevices: list[Drive]


def check_card(path: Path, needed_bytes: int, inputs: list[Path]) -> Drive:
    if sys.platform != "linux":
        raise DeviceError("cards are written only on Linux; write an image file, and give that to Imager")
    listing = run("lsblk", "--json", "--bytes", "--output", _COLUMNS, path.resolve())
    (drive,) = msgspec.json.decode(listing, type=_Listing).blockdevices
    backing = Path("/sys/block", drive.name, "loop/backing_file")
    if backing.exists() and Path(os.fsdecode(backing.read_bytes()[:-1])) in map(Path.resolve, inputs):
        raise DeviceError(f"{path}: this loop device is the image or the bundle itself")
    if objection := drive.objection(needed_bytes):
        raise DeviceError(f"{path} ({drive.title}) will not be written: {objection}")
    return drive


def open_card(path: Path) -> IO[bytes]:
    try:
        # The kernel then refuses a disk that is mounted anywhere, and keeps it from being mounted meanwhile.
        return os.fdopen(os.open(path, os.O_RDWR | os.O_EXCL), "r+b")
    except PermissionError as error:
        raise DeviceError(f"{path}: writing a card needs root; run this with sudo") from error
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise DeviceError(f"{path}: it is in use; unmount it first") from error
        raise
