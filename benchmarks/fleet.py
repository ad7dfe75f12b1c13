"""A made-up fleet's records, for the benchmarks of the store and the server."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgekit.records import CODE_BYTES, KIND_NUMBERS
from edgekit.store.notes import Checkpoint
from edgekit.sync import wire

START_MS = 1_800_000_000_000
RECORDS_PER_HOUR = 2400
"""Television: 900 shots and 1,500 captions."""
GAP_MS = 3_600_000 // RECORDS_PER_HOUR
SOURCE = "rtsp://encoder/channel-1"
_BOOT_ID = "0b7e3c1a-52c4-4f0e-9d55-7a1f6f0c2e91"
_STYLES = 2000
_WORDS = 20_000


class Maker:
    """Codes in overlapping clusters of uneven size, and words with Zipf's frequencies."""

    def __init__(self, seed: int = 0) -> None:
        shared = np.random.default_rng(0)
        self._centres = shared.normal(128, 30, (_STYLES, CODE_BYTES)).astype(np.float32)
        letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
        self.words = ["".join(shared.choice(letters, shared.integers(3, 9))) for _ in range(_WORDS)]
        self.dice = np.random.default_rng(seed + 1)

    def codes(self, count: int) -> np.ndarray:
        styles = (self.dice.random(count) ** 2 * _STYLES).astype(int)
        noise = self.dice.standard_normal((count, CODE_BYTES), np.float32) * 15
        return (self._centres[styles] + noise).clip(0, 255).astype(np.uint8)

    def texts(self, count: int) -> list[str]:
        ranks = (_WORDS ** self.dice.random((count, 6))).astype(int) - 1
        return [" ".join([self.words[rank] for rank in row]) for row in ranks.tolist()]

    def rows(self, session: int, first: int, codes: np.ndarray, model: str, *, text: bool) -> Iterator[Any]:
        """Rows for the wire: five captions, then three shots."""
        texts = self.texts(len(codes)) if text else [None] * len(codes)
        draws = self.dice.integers(0, 1000, (len(codes), 6)).tolist()
        packed = codes.tobytes()
        for n, (late_ms, length, x, y, width, height) in enumerate(draws):
            number, is_caption = first + n, not text or (first + n) % 8 < 5
            start_ms = number * GAP_MS + late_ms
            yield (
                *(session, number, SOURCE, model, _BOOT_ID, 2),
                KIND_NUMBERS["caption" if is_caption else "shot"],
                *(start_ms, start_ms + 5 * length, START_MS + start_ms, 1, start_ms + 23_456),
                *((x, y, width + 50, height // 10 + 20) if is_caption else (None,) * 4),
                *(None, 0, None, packed[n * CODE_BYTES : (n + 1) * CODE_BYTES]),
                *(texts[n] if is_caption else None, None, None, None),
            )


def span_row(session: int, number: int, revision: int, end_ms: int) -> tuple[Any, ...]:
    times = (0, end_ms, START_MS, 1, 23_456)
    names = (SOURCE, None, None)
    return (session, number, *names, revision, KIND_NUMBERS["watched"], *times, *[None] * 5, 0, *[None] * 6)


def batch_body(session: int, sent: int, rows: list[Any], health: wire.Health | None = None) -> bytes:
    """A batch that follows the one which reached the change `sent`."""
    base, reached = (Checkpoint(session, n, n, n, False) for n in (sent, sent + len(rows)))
    encoded = [wire.encode_row(row) for row in rows]
    return wire.pack(wire.Batch(base if sent else None, reached, encoded, health))


class Television:
    """One device's batches, each of which follows the one before."""

    def __init__(self, maker: Maker, token: str, model: str) -> None:
        self._maker, self._model = maker, model
        self.headers = {"Authorization": f"Bearer {token}"}
        self.session = int.from_bytes(os.urandom(7), "big")
        self.sent, self.next_number = 0, 2  # the span is the first

    def batch(self, codes: np.ndarray, jpeg: bytes | None = None) -> bytes:
        """A record for each code, the first of them with the picture, and the span again."""
        rows = list(self._maker.rows(self.session, self.next_number, codes, self._model, text=True))
        rows[0] = (*rows[0][:-1], jpeg)
        self.next_number += len(rows)
        rows.append(span_row(self.session, 1, self.sent + 1, self.next_number * GAP_MS))
        self.sent += len(rows)
        return batch_body(self.session, self.sent - len(rows), rows)

    def heartbeat(self) -> bytes:
        health = wire.Health(version="1", frame_rate=25, temperature_c=60, free_bytes=10**10, backlog=0)
        return batch_body(self.session, self.sent, [], health)

    def resume(self) -> bytes:
        return wire.pack(wire.Resume([(self.session, self.sent)], pictures=False))


def true_distances(codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The ten smallest distances from each query, by brute force. float32 holds these integers exactly."""
    targets, best = queries.astype(np.float32) - 128, np.full((len(queries), 10), np.inf, np.float32)
    for start in range(0, len(codes), 50_000):
        part = codes[start : start + 50_000].astype(np.float32) - 128
        squares = np.square(part).sum(axis=1) - 2 * targets @ part.T
        best = np.partition(np.hstack([best, squares]), 9, axis=1)[:, :10]
    return np.sqrt(np.sort(best, axis=1) + np.square(targets).sum(axis=1, keepdims=True))
