"""The keys by which a store knows a source again."""

import hashlib
import os
from pathlib import Path

from edgekit.errors import InputError

_KEY_BYTES = 16
_SAMPLE_BYTES = 128 << 10
_SAMPLES = 64


def name_key(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()[:_KEY_BYTES]


def file_key(path: str | Path) -> bytes:
    """Identifies a file by its place and content; a large one by samples of its content."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(b"%s\0%d\0" % (os.fsencode(Path(path).resolve()), size))
            samples = min(_SAMPLES, size // _SAMPLE_BYTES + 1)
            for sample in range(samples):
                file.seek(max(0, size - _SAMPLE_BYTES) * sample // max(1, samples - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return digest.digest()[:_KEY_BYTES]
