"""The bundles that the owner has published, as files in the server's folder, and what devices say of them."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec

from edgekit.device import DeviceError
from edgekit.device.archive import MAX_BUNDLE_BYTES, NAME_PATTERN
from edgekit.device.layout import move, write_whole

FORMAT = 1
UPDATES_PATH = "/v1/updates"
MAX_PROBLEM_CHARACTERS = 500

Name = Annotated[str, msgspec.Meta(pattern=rf"^{NAME_PATTERN}\Z")]


class Offer(msgspec.Struct, frozen=True):
    """What a device is told."""

    release: Name
    created_s: int
    size_bytes: Annotated[int, msgspec.Meta(gt=0, le=MAX_BUNDLE_BYTES)]


class Entry(msgspec.Struct, frozen=True):
    offer: Offer
    board: Name
    devices: list[str]
    """The names of their tokens. Empty for all."""


class Report(msgspec.Struct, frozen=True):
    """What a device last said."""

    device: str
    board: str
    running: str
    problem: str


class _Index(msgspec.Struct):
    format: int
    entries: list[Entry] = []


class Shelf:
    def __init__(self, server_folder: Path) -> None:
        self._folder = server_folder / "bundles"
        self._index = self._folder / "published.json"

    def entries(self) -> list[Entry]:
        if not self._index.exists():
            return []
        try:
            index = msgspec.json.decode(self._index.read_bytes(), type=_Index)
        except msgspec.DecodeError as error:
            raise DeviceError(
                f"bundles/{self._index.name} is damaged; delete it, and publish again"
            ) from error
        if index.format > FORMAT:
            raise DeviceError(f"bundles/{self._index.name} was written by a newer edgekit; update edgekit")
        return index.entries

    def offer_for(self, board: str, device: str) -> Offer | None:
        fitting = (
            each for each in self.entries() if each.board == board and device in (each.devices or [device])
        )
        return max((entry.offer for entry in fitting), key=lambda offer: offer.created_s, default=None)

    def path_of(self, offer: Offer) -> Path:
        return self._folder / f"{offer.release}.bundle"

    def publish(self, bundle: Path, devices: Sequence[str] = ()) -> Entry:
        """Publishing it again changes who gets it. For all devices, it replaces the board's older bundles."""
        from edgekit.device.signing import verify

        manifest = verify(bundle, None)  # whose key to trust is for each device to say
        entry = Entry(
            Offer(manifest.release, manifest.created_s, bundle.stat().st_size), manifest.board, [*devices]
        )
        with self._editing() as entries:
            rivals = [each for each in entries if each.board == entry.board]
            for rival in rivals:
                if rival.offer.created_s > manifest.created_s and not rival.devices:
                    raise DeviceError(
                        f"{bundle}: the newer {rival.offer.release} is published, and devices never go back;"
                        " to return to earlier code, make a new bundle from it"
                    )
                is_older = rival.offer.created_s <= manifest.created_s
                if rival.offer.release == manifest.release or (is_older and not devices):
                    entries.remove(rival)
            shutil.copyfile(bundle, partial := self._folder / "partial.bundle")
            move(partial, self.path_of(entry.offer))
            entries.append(entry)
        return entry

    def withdraw(self, release: str) -> None:
        with self._editing() as entries:
            if release not in (entry.offer.release for entry in entries):
                raise DeviceError(f"{release}: not published; `edgekit publish` lists what is")
            entries[:] = [entry for entry in entries if entry.offer.release != release]

    def note(self, report: Report) -> None:
        path = self._folder / "devices" / f"{hashlib.sha256(report.device.encode()).hexdigest()}.json"
        content = msgspec.json.encode(report)
        if not path.exists() or path.read_bytes() != content:
            # A full disk must not hold up an update.
            with suppress(OSError), self._locked():
                write_whole(path, content)

    def reports(self) -> list[Report]:
        files = (self._folder / "devices").glob("*.json")
        reports = (msgspec.json.decode(path.read_bytes(), type=Report) for path in files)
        return sorted(reports, key=lambda report: report.device)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._folder.mkdir(exist_ok=True)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    @contextmanager
    def _editing(self) -> Iterator[list[Entry]]:
        with self._locked():
            yield (entries := self.entries())
            write_whole(self._index, msgspec.json.encode(_Index(FORMAT, entries)))
            for path in set(self._folder.glob("*.bundle")) - {self.path_of(each.offer) for each in entries}:
                path.unlink()
