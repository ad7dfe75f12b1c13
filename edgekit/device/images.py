"""Disk images: finding the boot partition, and copying an image to a file or card with a read-back."""

import gzip
import hashlib
import lzma
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from edgekit.device import DeviceError

SECTOR_BYTES = 512
CHUNK_BYTES = 4 << 20
MAX_FRONT_BYTES = 4 << 30
"""Up to the end of the boot partition. That much is prepared in a temporary file."""
_FLUSH_BYTES = 64 << 20
_ENTRY = struct.Struct("<B3xB3xII")
_FAT_TYPES = (0x01, 0x04, 0x06, 0x0B, 0x0C, 0x0E)
_GPT_TYPE = 0xEE
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\xfd7zXZ\0": lzma.open, b"\x1f\x8b": gzip.open}
_ZEROS = bytes(CHUNK_BYTES)

Advance = Callable[[float], None]


class Table(NamedTuple):
    """In bytes."""

    boot_start: int
    boot_end: int
    end: int
    """Of the last partition."""


def parse_table(sector: bytes) -> Table:
    """Reads a master boot record whose first partition is FAT."""
    if sector.startswith(b"PK\3\4"):
        raise DeviceError("this is a ZIP archive; unpack it, and give the .img")
    if len(sector) != SECTOR_BYTES or sector[-2:] != b"\x55\xaa":
        raise DeviceError("not a disk image: it has no partition table")
    entries = list(_ENTRY.iter_unpack(sector[446:510]))
    if any(kind == _GPT_TYPE for _, kind, _, _ in entries):
        raise DeviceError("not a Raspberry Pi OS image; for a Jetson, give the Linux_for_Tegra folder")
    spans = sorted((start, start + count) for _, kind, start, count in entries if kind)
    ends = [1, *(end for _, end in spans)]
    overlap = any(start < before or start == end for (start, end), before in zip(spans, ends, strict=False))
    if overlap or any(flag not in (0, 0x80) for flag, *_ in entries):
        raise DeviceError("its partition table is damaged")
    _, kind, start, count = entries[0]
    if kind not in _FAT_TYPES:
        raise DeviceError("not a Raspberry Pi OS image: its first partition is not FAT")
    if (start + count) * SECTOR_BYTES > MAX_FRONT_BYTES:
        raise DeviceError(f"its boot partition must end within {MAX_FRONT_BYTES >> 30} GiB")
    return Table(start * SECTOR_BYTES, (start + count) * SECTOR_BYTES, ends[-1] * SECTOR_BYTES)


class Image:
    """A plain or compressed image, read once from start to end."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.path, self._stream, self._done_bytes = path, stream, 0
        self._first = self._read(SECTOR_BYTES)
        try:
            self.table = parse_table(self._first)
        except DeviceError as error:
            raise DeviceError(f"{path}: {error}") from None

    def save_front(self, front: Path) -> None:
        """Copies all up to the end of the boot partition."""
        with front.open("wb") as file:
            file.write(self._first)
            while left_bytes := self.table.boot_end - self._done_bytes:
                if not (chunk := self._read(min(CHUNK_BYTES, left_bytes))):
                    raise self.cut_short()
                _write_sparse(file, chunk)
            file.truncate()

    def chunks(self, front: Path) -> Iterator[bytes]:
        """The image with this front in place of its own."""
        with front.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
        with ThreadPoolExecutor(1) as pool:  # decompresses one chunk ahead of the card
            ahead = pool.submit(self._read, CHUNK_BYTES)
            while chunk := ahead.result():
                ahead = pool.submit(self._read, CHUNK_BYTES)
                yield chunk
        if self._done_bytes < self.table.end:
            raise self.cut_short()

    def cut_short(self) -> DeviceError:
        return DeviceError(f"{self.path}: the image is cut short; download it again")

    def _read(self, size_bytes: int) -> bytes:
        try:
            chunk = self._stream.read(size_bytes)
        except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
            raise DeviceError(f"{self.path}: the image is damaged ({error}); download it again") from error
        self._done_bytes += len(chunk)
        return chunk


@contextmanager
def open_image(path: Path) -> Iterator[Image]:
    """Goes by the content, not by the name's ending."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.peek(6)
        opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
        image = Image(path, stack.enter_context(opener(file)) if opener else file)
        if not opener and path.is_file() and path.stat().st_size < image.table.end:
            raise image.cut_short()
        yield image


class Written(NamedTuple):
    size_bytes: int
    sha256: str


def write_image(chunks: Iterator[bytes], target: IO[bytes], advance: Advance, *, is_card: bool) -> Written:
    """The partition table goes last, so that a half-written card neither boots nor is mounted."""
    digest, table, done_bytes = hashlib.sha256(), b"", 0
    for chunk in chunks:
        digest.update(chunk)
        if not done_bytes:
            table, chunk = chunk[:SECTOR_BYTES], bytes(SECTOR_BYTES) + chunk[SECTOR_BYTES:]
        if is_card:
            target.write(chunk)
            if done_bytes % _FLUSH_BYTES < len(chunk):  # or the progress would be that of the page cache
                _flush(target)
        else:
            _write_sparse(target, chunk)
        advance(done_bytes := done_bytes + len(chunk))
    if not is_card:
        target.truncate()
    _flush(target)
    target.seek(0)
    target.write(table)
    _flush(target)
    return Written(done_bytes, digest.hexdigest())


def reads_back(target: IO[bytes], written: Written, advance: Advance, *, is_card: bool) -> bool:
    if is_card:
        os.posix_fadvise(target.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    digest, done_bytes = hashlib.sha256(), 0
    while chunk := os.pread(target.fileno(), min(CHUNK_BYTES, written.size_bytes - done_bytes), done_bytes):
        digest.update(chunk)
        advance(done_bytes := done_bytes + len(chunk))
    return digest.hexdigest() == written.sha256


def _write_sparse(file: IO[bytes], chunk: bytes) -> None:
    if chunk == _ZEROS:
        file.seek(len(chunk), os.SEEK_CUR)
    else:
        file.write(chunk)


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
