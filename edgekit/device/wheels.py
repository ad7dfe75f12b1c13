"""Fetches the wheels for another machine and Python, with pip and from wherever pip is configured to look."""

import errno
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from edgekit.device import DeviceError
from edgekit.device.boards import System

_OLDEST_GLIBC_MINOR = 17


class Target:
    """One system on one kind of machine."""

    def __init__(self, system: System, machine: str) -> None:
        self.python, self.machine = system.python, machine
        minors = range(int(system.glibc.partition(".")[2]), _OLDEST_GLIBC_MINOR - 1, -1)
        self._platforms = [
            *(f"manylinux_2_{minor}_{machine}" for minor in minors),
            f"manylinux2014_{machine}",
        ]
        self._markers = {
            "implementation_name": "cpython",
            "os_name": "posix",
            "platform_machine": machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": f"{self.python}.0",
            "python_version": self.python,
            "sys_platform": "linux",
        }

    def applying(self, requirements: Iterable[str], extras: Iterable[str] = ()) -> list[Requirement]:
        """The requirements that hold here, without their markers."""
        found = []
        for requirement in map(Requirement, requirements):
            marker, requirement.marker = requirement.marker, None
            if not marker or any(marker.evaluate({**self._markers, "extra": name}) for name in ("", *extras)):
                found.append(requirement)
        return found

    def accepts(self, wheel: Path) -> bool:
        version = tuple(map(int, self.python.split(".")))
        platforms = [*self._platforms, f"linux_{self.machine}"]
        abi = "cp" + self.python.replace(".", "")
        tags = {*cpython_tags(version, [abi], platforms), *compatible_tags(version, abi, platforms)}
        return not tags.isdisjoint(parse_wheel_filename(wheel.name)[3])

    def resolve(self, requirements: Sequence[Requirement], scratch: Path) -> list[Path]:
        """The wheels for these requirements and all of theirs.

        pip judges markers by the Python that runs it, not by the target. So its result is walked with the
        target's markers, and whatever is missing is asked for by name in another round.
        """
        asked = set(map(str, requirements))
        while True:
            fetched = {parse_wheel_filename(path.name)[0]: path for path in self.download(asked, scratch)}
            needed: set[Path] = set()
            seen: set[str] = set()
            missing: set[str] = set()
            pending = list(requirements)
            while pending:
                if str(requirement := pending.pop()) in seen:
                    continue
                seen.add(str(requirement))
                wheel = fetched.get(canonicalize_name(requirement.name))
                if wheel and requirement.specifier.contains(parse_wheel_filename(wheel.name)[1], True):
                    needed.add(wheel)
                    pending += self.applying(requirements_of(wheel), requirement.extras)
                else:
                    missing.add(str(requirement))
            if not missing:
                return sorted(needed, key=lambda path: path.name)
            if missing <= asked:
                raise DeviceError(f"pip found no wheel of {', '.join(missing)} for Python {self.python}")
            asked |= missing

    def download(self, requirements: Iterable[object], scratch: Path, *options: str) -> list[Path]:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        command = [
            *(sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", *options),
            *("--only-binary=:all:", "--implementation=cp", f"--python-version={self.python}"),
            *(f"--platform={platform}" for platform in self._platforms),
            *(f"--dest={folder}", *sorted(map(str, requirements))),
        ]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode and os.strerror(errno.ENOSPC) in " ".join(done.stderr.split()):
            raise DeviceError(
                f"no room for the wheels in {scratch.parent} or {tempfile.gettempdir()}; free some space"
            )
        if done.returncode:
            said = re.findall(r"^ERROR: (.{1,300})", done.stderr, re.MULTILINE) or [
                done.stderr[-300:].strip()
            ]
            raise DeviceError(
                f"pip could not fetch the {self.machine} wheels for Python {self.python}: {said[0]};"
                " check this computer's network and pip's configuration"
            )
        return sorted(folder.glob("*.whl"))


def requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        if not names:
            raise zipfile.BadZipFile("it has no metadata")
        return message_from_bytes(archive.read(names[0])).get_all("Requires-Dist") or []
