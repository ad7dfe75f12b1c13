"""A FAT partition inside a file, through mtools: it needs no mount, and so no root."""

import errno
import mmap
import os
import shutil
import subprocess
from pathlib import Path

from edgekit.device import DeviceError

_TIMEOUT_S = 300


class Fat:
    def __init__(self, image: Path, offset_bytes: int) -> None:
        if not shutil.which("mcopy"):
            raise DeviceError("flashing needs mtools: `sudo apt install mtools`, or `brew install mtools`")
        self._image, self._offset_bytes = image, offset_bytes
        listing = self._run("mdir", "-a", "-b", "::").decode(errors="replace")
        self.names = {line.removeprefix("::/").lower() for line in listing.splitlines()}
        """Of the top folder, in lower case. A folder's ends in a slash."""
        self.written: list[str] = []

    def read(self, name: str) -> bytes:
        return self._run("mcopy", f"::{name}", "-")

    def write(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, bytes):
            self._run("mcopy", "-o", "-", f"::{name}", content=content)
        else:
            self._run("mcopy", "-o", content.resolve(), f"::{name}")
        self.written.append(name)

    def wipe(self, name: str) -> None:
        """Zeroes a file that `write` made, if it is there. Deleting it would leave its bytes in the image."""
        listing = self._run("mdir", "-a", "-b", f"::{name.rpartition('/')[0]}").decode(errors="replace")
        if f"::/{name}" not in listing.splitlines() or not (content := self.read(name)):
            return
        with self._image.open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
            if (start := image.find(content, self._offset_bytes)) >= 0:
                image[start : start + len(content)] = bytes(len(content))

    def make_empty_folder(self, name: str) -> None:
        if f"{name}/" in self.names:
            self._run("mdeltree", f"::{name}")
        self._run("mmd", f"::{name}")

    def _run(self, program: str, *arguments: str | Path, content: bytes = b"") -> bytes:
        try:
            done = subprocess.run(
                [program, "-i", f"{self._image.name}@@{self._offset_bytes}", *arguments],
                cwd=self._image.parent,  # mtools would misread @@ in a folder's name
                env={**os.environ, "MTOOLS_SKIP_CHECK": "1"},
                input=content,
                capture_output=True,
                start_new_session=True,  # or it puts its questions to the terminal
                timeout=_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise DeviceError("the image's boot partition is damaged; download it again") from error
        said = " ".join(done.stderr.decode(errors="replace").split())
        if "Disk full" in said:
            raise DeviceError(
                "the bundle does not fit on the boot partition;"
                " make it with --python for this image alone: 3.11 for Bookworm, 3.13 for Trixie"
            )
        if "No space left on device" in said:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if done.returncode and (said or program != "mdir"):  # mdir fails silently on an empty folder
            raise DeviceError(f"the image's boot partition cannot be used ({said[:200]}); download it again")
        return done.stdout
