"""Reads rows straight from the pages of a damaged SQLite file (https://sqlite.org/fileformat2.html).

SQLite itself stops at a bad header, root or inner page, and so loses every good page below it.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgekit.store.database import PAGE_BYTES

_TABLE_LEAF = 13
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)
_MAX_ROW_BYTES = 16 << 20
_DAMAGE = (IndexError, ValueError, struct.error)


def rows_in(path: Path) -> Iterator[tuple[int, list[Any]]]:
    """The rowid and values of each legible row, of any table. Freed pages add deleted and outdated rows."""
    logged = _logged_pages(Path(f"{path}-wal"))
    with path.open("rb") as file:

        def read(number: int) -> bytes:
            with suppress(OSError):  # a worn card has sectors that cannot be read
                return logged.get(number) or os.pread(file.fileno(), PAGE_BYTES, (number - 1) * PAGE_BYTES)
            return b""

        last = max([-(-path.stat().st_size // PAGE_BYTES), *logged])
        for number in range(2, last + 1):
            page = read(number)
            if len(page) < 8 or page[0] != _TABLE_LEAF:
                continue
            for pointer in range(8, min(len(page), 8 + 2 * int.from_bytes(page[3:5], "big")), 2):
                try:
                    yield _cell(page, int.from_bytes(page[pointer : pointer + 2], "big"), read)
                except _DAMAGE:
                    continue


def _logged_pages(path: Path) -> dict[int, bytes]:
    """The newest committed copy of each page in the write-ahead log."""
    try:
        log = path.read_bytes()
    except OSError:
        return {}
    committed: dict[int, bytes] = {}
    pending: dict[int, bytes] = {}
    frame_bytes = _FRAME_HEADER_BYTES + PAGE_BYTES
    for start in range(_LOG_HEADER_BYTES, len(log) - frame_bytes + 1, frame_bytes):
        number, pages_after_commit, salts = struct.unpack_from(">II8s", log, start)
        if salts == log[16:24]:
            pending[number] = log[start + _FRAME_HEADER_BYTES : start + frame_bytes]
            if pages_after_commit:
                committed.update((n, page) for n, page in pending.items() if n <= pages_after_commit)
                pending.clear()
    return committed


def _cell(page: bytes, at: int, read: Callable[[int], bytes]) -> tuple[int, list[Any]]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    if size > _MAX_ROW_BYTES:
        raise ValueError("no row is that long")
    most, least = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23
    local = size if size <= most else least + (size - least) % (PAGE_BYTES - 4)
    local = local if local <= most else least
    payload = bytearray(page[at : at + local])
    link = page[at + local : at + local + 4]
    while len(payload) < size:
        following = int.from_bytes(link, "big")
        overflow = read(following) if following else b""
        if len(overflow) < PAGE_BYTES:
            raise ValueError("the row's end is missing")
        link = overflow[:4]
        payload += overflow[4:]
    return rowid, _values(bytes(payload[:size]))


def _values(payload: bytes) -> list[Any]:
    header_bytes, at = _varint(payload, 0)
    start, values = header_bytes, []
    while at < header_bytes:
        kind, at = _varint(payload, at)
        size = (kind - 12) // 2 if kind >= 12 else 0 if kind in (8, 9) else _INTEGER_BYTES[kind]
        content = payload[start : start + size]
        start += size
        value: Any = None
        if kind >= 12:
            value = content.decode() if kind % 2 else content
        elif kind:
            value = kind - 8 if kind >= 8 else int.from_bytes(content, "big", signed=True)
        values.append(value)
    if start != len(payload):
        raise ValueError("the values do not fill the row")
    return values


def _varint(content: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(at, at + 8):
        value = value << 7 | content[index] & 127
        if content[index] < 128:
            return value, index + 1
    return value << 8 | content[at + 8], at + 9
