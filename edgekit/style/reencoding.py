"""Moves a store to another style model, as far as it still has pictures to encode."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.errors import InputError
from edgekit.parallel import map_in_order
from edgekit.pictures import read_picture
from edgekit.records import Record
from edgekit.store import Store, Writer
from edgekit.style.encoder import StyleEncoder

_SAME_VIEW_LEVELS = 6


class Reencoded(NamedTuple):
    model: str
    from_originals: int
    from_thumbnails: int
    left: int
    """Records with no picture to encode. They keep their old codes, and a search by style leaves them out."""


class _Job(NamedTuple):
    record_id: str
    original: Path | None
    thumbnail: bytes | None


def _job(store: Store, record: Record) -> _Job:
    original = store.original(record.id) if record.kind == "picture" else None
    return _Job(record.id, original, store.picture(record.id))


def _is_view_of(thumbnail: bytes, pixels: np.ndarray) -> bool:
    """With `capture.corners`, a record stands for only a part of its file."""
    small, whole = (
        cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA)
        for image in (read_picture(thumbnail).pixels, pixels)
    )
    return bool(cv2.absdiff(small, whole).mean() < _SAME_VIEW_LEVELS)


def _encode(encoder: StyleEncoder, job: _Job) -> tuple[str, bytes]:
    with suppress(InputError):
        if job.original:
            pixels = read_picture(job.original, enough_px=encoder.enough_px).pixels
            if not job.thumbnail or _is_view_of(job.thumbnail, pixels):
                return "from_originals", encoder.encode(pixels)
    if not job.thumbnail:
        raise InputError(f"{job.record_id}: no picture is left")
    return "from_thumbnails", encoder.encode_file(job.thumbnail)


def reencode(
    store: Store,
    model: str | Path = "default",
    *,
    backend: str = "auto",
    threads: int | None = None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> Reencoded:
    """Makes `model` the store's, and encodes anew each record that has another's code.

    If it is interrupted, the next call does the rest. `on_progress` gets the number of records looked at.
    """
    StyleEncoder(model, backend=backend, threads=1)  # a model that cannot run must not become the store's
    counts: Counter[str] = Counter()
    with Writer(store.folder) as writer:
        new = writer.style_model(model, replace=True)
        identity = new.identity

        def jobs() -> Iterator[_Job]:
            for done, record in enumerate(store.records(), 1):
                on_progress(done)
                if record.code and record.model != identity:
                    yield _job(store, record)

        def make_worker() -> Callable[[_Job], tuple[str, bytes]]:
            encoder = StyleEncoder(new, backend=backend, threads=1)
            return lambda job: _encode(encoder, job)

        for job, result in map_in_order(make_worker, jobs(), threads):
            if isinstance(result, InputError):
                counts["left"] += 1
            else:
                writer.revise(job.record_id, code=result[1])
                counts[result[0]] += 1
    return Reencoded(identity, *(counts[name] for name in Reencoded._fields[1:]))
