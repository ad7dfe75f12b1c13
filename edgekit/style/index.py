"""Exact nearest-neighbour search over style codes, in 48 bytes of memory for each."""

import math
import threading
from collections.abc import Sequence

import faiss
import numpy as np

from edgekit.errors import EdgekitError
from edgekit.style import CODE_BYTES

MAX_COLOUR_WEIGHT = 100.0
Keys = np.ndarray | Sequence[int]

# Codes sit in parts of at most this many, since one growing array would need twice its size to move.
_PART_CODES = 1 << 17


def byte_weights(colour_bytes: int, colour_weight: float) -> np.ndarray:
    """The factor on each byte's difference. A colour weight of 1 is plain distance, and 0 ignores colour."""
    if not 0 <= colour_weight <= MAX_COLOUR_WEIGHT:
        raise EdgekitError(
            f"the colour weight must be from 0 to {MAX_COLOUR_WEIGHT:g}, not {colour_weight:g}"
        )
    if colour_weight != 1 and not colour_bytes:
        raise EdgekitError("this style model mixes colour into all 48 bytes, so colour cannot be weighted")
    return np.where(np.arange(CODE_BYTES) < CODE_BYTES - colour_bytes, 1.0, colour_weight)


class _Part:
    """Some codes and their ascending keys. Keys are mostly consecutive, so only the runs are kept."""

    def __init__(self) -> None:
        self.codes = faiss.IndexScalarQuantizer(CODE_BYTES, faiss.ScalarQuantizer.QT_8bit_direct)
        self._run_starts = np.zeros(0, np.int32)
        self._run_keys = np.zeros(0, np.int64)

    def append(self, keys: np.ndarray, codes: np.ndarray) -> None:
        size = self.codes.ntotal
        starts = np.flatnonzero(np.diff(keys, prepend=self.keys_at(size - 1) if size else keys[0]) != 1)
        self._run_starts = np.append(self._run_starts, starts + size).astype(np.int32)
        self._run_keys = np.append(self._run_keys, keys[starts])
        self.codes.add_sa_codes(codes)

    def rows(self) -> np.ndarray:
        """A view of the codes, good until the next `append`."""
        return faiss.rev_swig_ptr(self.codes.codes.data(), self.codes.codes.size()).reshape(-1, CODE_BYTES)

    def keys_at(self, positions: np.ndarray | int) -> np.ndarray:
        runs = np.searchsorted(self._run_starts, positions, side="right") - 1
        return self._run_keys[runs] + positions - self._run_starts[runs]

    def positions_of(self, keys: np.ndarray) -> np.ndarray:
        """Where those of the keys are that this part holds."""
        keys = keys[(keys >= self._run_keys[0]) & (keys <= self.keys_at(self.codes.ntotal - 1))]
        runs = np.searchsorted(self._run_keys, keys, side="right") - 1
        positions = self._run_starts[runs] + keys - self._run_keys[runs]
        return positions[positions < np.append(self._run_starts[1:], self.codes.ntotal)[runs]]

    def scan(
        self, query: np.ndarray, count: int, weights: np.ndarray, among: np.ndarray | None
    ) -> np.ndarray:
        """The positions of the nearest codes."""
        parameters = None
        if among is not None:
            chosen = np.zeros(self.codes.ntotal, bool)
            chosen[self.positions_of(among)] = True
            if not chosen.any():
                return np.zeros(0, np.int64)
            bits = np.packbits(chosen, bitorder="little")
            parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        kind = faiss.ScalarQuantizer.QT_8bit_direct
        if (weights != 1).any():
            # faiss reads a QT_8bit byte as low + (byte + 0.5) / 255 × span, which can apply the weights.
            kind = faiss.ScalarQuantizer.QT_8bit
            low_and_span = np.concatenate([-0.5 * weights, 255 * weights]).astype(np.float32)
            faiss.copy_array_to_vector(low_and_span, self.codes.sq.trained)
        self.codes.sq.qtype = kind
        target = (query * weights).astype(np.float32)[None]
        positions = self.codes.search(target, min(count, self.codes.ntotal), params=parameters)[1][0]
        return positions[positions >= 0]


class CodeIndex:
    """Codes of one model under integer keys. Threads may share it."""

    def __init__(self, colour_bytes: int = 0) -> None:
        self.colour_bytes = colour_bytes
        self._parts: list[_Part] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(part.codes.ntotal for part in self._parts)

    def add(self, keys: Keys, codes: np.ndarray | bytes) -> None:
        """Adds codes, as rows or end to end, under new keys. Ascending keys take the least memory."""
        keys = np.asarray(keys, np.int64)
        rows = np.frombuffer(codes, np.uint8) if isinstance(codes, bytes) else np.ascontiguousarray(codes)
        rows = rows.reshape(len(keys), CODE_BYTES)
        if (np.diff(keys) < 0).any():
            order = np.argsort(keys)
            keys, rows = keys[order], rows[order]
        with self._lock:
            while len(keys):
                part = self._open_part(int(keys[0]))
                room = _PART_CODES - part.codes.ntotal
                part.append(keys[:room], rows[:room])
                keys, rows = keys[room:], rows[room:]

    def _open_part(self, key: int) -> _Part:
        for part in reversed(self._parts):
            if part.codes.ntotal < _PART_CODES and part.keys_at(part.codes.ntotal - 1) < key:
                return part
        self._parts.append(_Part())
        return self._parts[-1]

    def remove(self, keys: Keys) -> None:
        """Forgets those of the keys that it holds."""
        with self._lock:
            for part in list(self._parts):
                if not len(gone := part.positions_of(np.asarray(keys, np.int64))):
                    continue
                self._parts.remove(part)
                if len(left := np.delete(np.arange(part.codes.ntotal), gone)):
                    self._parts.append(_Part())
                    self._parts[-1].append(part.keys_at(left), part.rows()[left])

    def nearest(
        self, code: bytes, count: int, *, colour_weight: float = 1.0, among: Keys | None = None
    ) -> list[tuple[int, float]]:
        """The keys and distances of the nearest codes, best first; of all, or of those `among` some keys."""
        weights = byte_weights(self.colour_bytes, colour_weight)
        query = np.frombuffer(code, np.uint8).reshape(CODE_BYTES).astype(np.float64)
        allowed = None if among is None else np.asarray(among, np.int64)
        found: list[tuple[float, int]] = []
        with self._lock:
            for part in self._parts if count > 0 else []:
                positions = part.scan(query, count, weights, allowed)
                squares = np.square((part.rows()[positions] - query) * weights).sum(axis=1)
                found += zip(squares.tolist(), part.keys_at(positions).tolist(), strict=True)
        return [(key, math.sqrt(square)) for square, key in sorted(found)[:count]]
