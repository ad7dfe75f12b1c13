"""Reads a bundle: a shell script, a ZIP archive behind it, and a signature as the archive's comment.

The archive holds `manifest.json` and the files that it lists. docs/updates.md describes the format.
"""

import hashlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any, NamedTuple

from edgekit.device import DeviceError

FORMAT = 1
MANIFEST_NAME = "manifest.json"
MAX_BUNDLE_BYTES = 2 << 30
MAX_MANIFEST_BYTES = 4 << 20
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}"
"""Of a board or a release. Both become file names and parts of addresses."""
SIGNATURE_DIGITS = 128
CHUNK_BYTES = 1 << 20

_SEAL = re.compile(rb"edgekit-bundle ([1-9][0-9]{0,3}) ([0-9a-f]{64}) ([0-9a-f]{128})\Z")
_MEMBER = re.compile(r"(?:(?!\.\.?(?:/|\Z))[^/\\\0]{1,200}(?:/(?!\Z)|\Z)){1,20}")
# zipfile passes on whatever its parts raise about a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OverflowError)


class Seal(NamedTuple):
    key: str
    """The signer's public key, in hex."""
    signature: str


@dataclass(frozen=True)
class Manifest:
    release: str
    created_s: int
    board: str
    machine: str
    store_format: int
    wheels: dict[str, list[str]]
    """For each version of Python, the members to install."""
    files: dict[str, str]
    """SHA-256 of each member."""

    @classmethod
    def parse(cls, content: bytes) -> "Manifest":
        """Passes over fields that a later release has added."""
        table = json.loads(content)
        _require(isinstance(table, dict), "it is not a table")
        manifest = cls(**{field.name: table[field.name] for field in fields(cls)})
        for name in (manifest.release, manifest.board, manifest.machine):
            _require(isinstance(name, str) and re.fullmatch(NAME_PATTERN, name), "a name is not plain")
        _require(type(manifest.created_s) is type(manifest.store_format) is int, "a number is not whole")
        _require(isinstance(manifest.files, dict) and isinstance(manifest.wheels, dict), "a list is missing")
        _require(all(map(_MEMBER.fullmatch, manifest.files)), "a file's name leads out of the bundle")
        for names in manifest.wheels.values():
            listed = isinstance(names, list) and all(str(name) in manifest.files for name in names)
            _require(listed, "a wheel has no hash")
        return manifest


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(f"in its manifest, {problem}")


def read_seal(path: Path) -> Seal:
    if not path.is_file():
        raise DeviceError(f"{path}: no such bundle; `edgekit bundle` makes one")
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 256))
        seal = _SEAL.search(file.read())
    if size > MAX_BUNDLE_BYTES:
        raise DeviceError(f"{path}: a bundle may have at most {MAX_BUNDLE_BYTES >> 30} GiB")
    if not seal:
        raise DeviceError(f"{path}: not an edgekit bundle, or changed or cut short; copy it again")
    if int(seal[1]) > FORMAT:
        raise DeviceError(f"{path}: bundle format {int(seal[1])} needs a newer edgekit; update to that first")
    return Seal(seal[2].decode(), seal[3].decode())


def sha256_of(file: IO[bytes], size_bytes: float = float("inf")) -> str:
    """The hash of the next `size_bytes`, or of the rest."""
    digest = hashlib.sha256()
    while chunk := file.read(int(min(CHUNK_BYTES, size_bytes))):
        digest.update(chunk)
        size_bytes -= len(chunk)
    return digest.hexdigest()


@dataclass(frozen=True)
class Bundle:
    """An open bundle. It has checked no signature: `signing.verify` does that."""

    archive: zipfile.ZipFile
    manifest: Manifest

    def open(self, name: str) -> IO[bytes]:
        """A member that matches its hash."""
        with self.archive.open(name) as member:
            if sha256_of(member) != self.manifest.files[name]:
                raise ValueError(f"{name} does not match its hash")
        return self.archive.open(name)

    def read(self, name: str) -> bytes:
        with self.open(name) as member:
            return member.read()


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    read_seal(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BUNDLE_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BUNDLE_BYTES >> 30} GiB")
            if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
                raise ValueError("an unknown compression")
            if any(member.header_offset < 0 for member in members):
                raise ValueError("a file starts before the archive")
            with archive.open(MANIFEST_NAME) as member:
                manifest = Manifest.parse(member.read(MAX_MANIFEST_BYTES))
            yield Bundle(archive, manifest)
    except _DAMAGE as error:
        raise DeviceError(f"{path}: the bundle is damaged ({str(error)[:200]}); make it again") from error


def read_manifest(path: Path) -> Manifest:
    with open_bundle(path) as bundle:
        return bundle.manifest
