"""A made-up fleet's records, for the benchmarks of the store and the server."""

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
                *(
                    session,
                    number,
                    "rtsp://encoder/channel-1",
                    model,
                    "0b7e3c1a-52c4-4f0e-9d55-7a1f6f0c2e91",
                    2,
                ),
                KIND_NUMBERS["caption" if is_caption else "shot"],
                *(start_ms, start_ms + 5 * length, START_MS + start_ms, 1, start_ms + 23_456),
                *((x, y, width + 50, height // 10 + 20) if is_caption else (None,) * 4),
                *(None, 0, None, packed[n * CODE_BYTES : (n + 1) * CODE_BYTES]),
                *(texts[n] if is_caption else None, None, None, None),
            )


def span_row(session: int, number: int, revision: int, end_ms: int) -> tuple[Any, ...]:
    times = (0, end_ms, START_MS, 1, 23_456)
    names = ("rtsp://encoder/channel-1", None, None)
    return (session, number, *names, revision, KIND_NUMBERS["watched"], *times, *[None] * 5, 0, *[None] * 6)


def batch_body(session: int, sent: int, rows: list[Any]) -> bytes:
    """A batch that follows the one which reached the change `sent`."""
    base, reached = (Checkpoint(session, n, n, n, False) for n in (sent, sent + len(rows)))
    return wire.pack(wire.Batch(base if sent else None, reached, [wire.encode_row(row) for row in rows]))
