"""Where things lie on a device, and writing there so that a power cut leaves the old or the new."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from edgekit.device import DeviceError

SERVICE_USER = "edgekit"
CONFIG_PATH = "/etc/edgekit/config.toml"


@dataclass(frozen=True)
class Layout:
    root: Path = Path("/")

    @classmethod
    def of_this_program(cls) -> "Layout | None":
        """None unless this edgekit was installed from a bundle."""
        release = Path(sys.prefix).resolve()
        return cls(release.parents[3]) if release.match("opt/edgekit/releases/*") else None

    @classmethod
    def required(cls) -> "Layout":
        if layout := cls.of_this_program():
            return layout
        raise DeviceError(
            "this edgekit was not installed from a bundle, so it has nothing to update;"
            " on a board that has none yet, run: sudo sh BUNDLE"
        )

    @property
    def home(self) -> Path:
        return self.root / "opt/edgekit"

    @property
    def releases(self) -> Path:
        return self.home / "releases"

    @property
    def current(self) -> Path:
        """Links to the release that the service runs."""
        return self.home / "current"

    @property
    def good(self) -> Path:
        """Links to the release that last proved healthy. It differs from `current` only during a trial."""
        return self.home / "good"

    @property
    def trial_mark(self) -> Path:
        """While an update has the service in hand. It does not outlast a power cut."""
        return self.root / "run/edgekit-trial"

    @property
    def config(self) -> Path:
        return self.root / CONFIG_PATH[1:]

    @property
    def trusted_keys(self) -> Path:
        return self.config.with_name("trusted-keys")

    @property
    def store(self) -> Path:
        return self.root / "var/lib/edgekit/store"

    @property
    def cache(self) -> Path:
        return self.root / "var/cache/edgekit"

    @property
    def units(self) -> Path:
        return self.root / "etc/systemd/system"


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    move(partial, path)


def point(link: Path, target: Path) -> None:
    """Makes or turns a symbolic link. It is relative, so that it also holds in a tree not yet booted."""
    link.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(link)
    partial.symlink_to(os.path.relpath(target, link.parent.resolve()))
    move(partial, link)


def move(path: Path, target: Path) -> None:
    path.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _partial(path: Path) -> Path:
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    return partial
