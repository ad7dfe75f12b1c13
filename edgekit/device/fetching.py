"""Fetches and installs the bundle that the owner has published for this device.

The server is not trusted: a bundle must bear the owner's signature, and be newer than the running one.
"""

import shutil
from contextlib import closing, suppress
from pathlib import Path

import httpx
import msgspec

from edgekit.device import DeviceError
from edgekit.device.archive import Manifest
from edgekit.device.layout import write_whole
from edgekit.device.published import MAX_PROBLEM_CHARACTERS, UPDATES_PATH, Offer
from edgekit.device.release import require_room
from edgekit.device.updating import Updater
from edgekit.errors import EdgekitError
from edgekit.store.notes import read_note
from edgekit.sync.config import SyncConfig
from edgekit.sync.link import Link, PassingError

MAX_TRIES = 3
"""A trial can fail by bad luck, but each one interrupts the recording."""
_MAX_ANSWER_BYTES = 4096


class _Attempts(msgspec.Struct, frozen=True):
    release: str = ""
    tries: int = 0
    problem: str = ""


def update_from_server(updater: Updater, config: SyncConfig, *, scheduled: bool = False) -> bool:
    """Returns whether a new release was installed. A `scheduled` call gives up on one that keeps failing."""
    record, downloads = updater.layout.home / "attempts.json", updater.layout.home / "downloads"
    with closing(Link(config)) as link:
        installed, attempts = updater.installed, read_note(record, _Attempts)
        offer = _ask(link, installed, attempts.problem)
        if not offer or offer.created_s <= installed.created_s:
            return False
        tries = attempts.tries if attempts.release == offer.release else 0
        if scheduled and tries >= MAX_TRIES:
            return False

        def accept(manifest: Manifest) -> None:
            if manifest.created_s <= installed.created_s:
                raise DeviceError(f"the server sent {manifest.release}, which is older than what is running")

        def note(tries: int, problem: str) -> None:
            write_whole(record, msgspec.json.encode(_Attempts(offer.release, tries, problem)))

        updater.on_notice(f"Fetching {offer.release}, {offer.size_bytes / 1e6:,.0f} MB")
        try:
            bundle = _download(link, installed.board, offer, downloads)
            # Counted beforehand, in case the new release takes the whole board down.
            note(tries := tries + 1, f"the update to {offer.release} was cut off")
            try:
                updater.install(bundle, accept)
            finally:
                shutil.rmtree(downloads)
            note(MAX_TRIES, "")  # so that an owner's step back, by hand, is not undone
        except DeviceError as error:
            note(tries, str(error))
            raise
        finally:
            with suppress(EdgekitError):
                _ask(link, updater.installed, read_note(record, _Attempts).problem)
    return True


def _ask(link: Link, installed: Manifest, problem: str) -> Offer | None:
    report = {"running": installed.release, "problem": problem[:MAX_PROBLEM_CHARACTERS]}
    try:
        with link.client.stream("GET", f"{UPDATES_PATH}/{installed.board}", params=report) as response:
            content = _answer(link, response)
        return msgspec.json.decode(content, type=Offer | None)
    except (httpx.HTTPError, msgspec.DecodeError) as error:
        raise PassingError(f"{link.server}: no answer about updates ({error})") from error


def _answer(link: Link, response: httpx.Response) -> bytes:
    content = next(response.iter_raw(_MAX_ANSWER_BYTES), b"")
    if response.status_code != 200:
        raise link.failure(response, content)
    return content


def _download(link: Link, board: str, offer: Offer, folder: Path) -> Path:
    """Goes on from where an earlier call stopped."""
    folder.mkdir(0o700, exist_ok=True)
    path = folder / f"{offer.release}.bundle"
    for other in set(folder.iterdir()) - {path}:
        other.unlink()
    with path.open("ab") as file:
        if file.tell() >= offer.size_bytes:
            return path
        require_room(folder, offer.size_bytes - file.tell(), "the download")
        address, headers = f"{UPDATES_PATH}/{board}/{offer.release}", {"Range": f"bytes={file.tell()}-"}
        try:
            with link.client.stream("GET", address, headers=headers) as response:
                if response.status_code not in (200, 206):
                    _answer(link, response)
                if response.status_code == 200:  # a proxy may pass over the range
                    file.truncate(file.seek(0))
                for chunk in response.iter_raw():
                    if file.tell() + len(chunk) > offer.size_bytes:
                        raise DeviceError(f"{link.server}: it sent more than it announced")
                    file.write(chunk)
        except httpx.HTTPError as error:
            raise PassingError(f"{link.server}: the download stopped ({error}); it will resume") from error
    return path
