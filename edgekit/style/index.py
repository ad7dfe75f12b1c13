"""Exact nearest-neighbour search over style codes, in 48 bytes of memory for each."""

import math
import threading
from collections.abc import Sequence

import faiss
import numpy as np

from edgekit.records import CODE_BYTES
from edgekit.style.colour import byte_weights

Keys = np.ndarray | Sequence[int]

# Codes sit in parts of at most this many, since one growing array would need twice its size to move.
_PART_CODES = 1 << 18


class _Part:
    """Some codes and their ascending keys. Keys are mostly consecutive, so only the runs are kept."""

    def __init__(self) -> None:
        self.codes = faiss.IndexScalarQuantizer(CODE_BYTES, faiss.ScalarQuantizer.QT_8bit_direct)
        self._run_starts = np.zeros(0, np.int32)
        self._run_keys = np.zeros(0, np.int64)
        self.last_key = 0

    def append(self, keys: np.ndarray, codes: np.ndarray) -> None:
        size = self.codes.ntotal
        starts = np.flatnonzero(np.diff(keys, prepend=self.last_key if size else keys[0]) != 1)
        self._run_starts = np.append(self._run_starts, starts + size).astype(np.int32)
        self._run_keys = np.append(self._run_keys, keys[starts])
        self.codes.add_sa_codes(codes)
        self.last_key = int(keys[-1])

    def merged(self, keys: np.ndarray, codes: np.ndarray) -> list["_Part"]:
        """This part with some codes replaced or put in between; or its pieces, if it has grown too large."""
        if len(positions := self.positions_of(keys)) == len(keys):
            self.rows()[positions] = codes
            return [self]
        held = self.keys_at(np.arange(self.codes.ntotal))
        keys, codes = _in_order(np.append(held, keys), np.concatenate([self.rows(), codes]))
        # Equal pieces have room to spare, so that each further code does not split off a part of its own.
        count = -(-len(keys) // _PART_CODES)
        pieces = zip(np.array_split(keys, count), np.array_split(codes, count), strict=True)
        return [part for piece in pieces for part in _extended([], *piece)]

    def rows(self) -> np.ndarray:
        """A view of the codes, good until the next `append`."""
        return faiss.rev_swig_ptr(self.codes.codes.data(), self.codes.codes.size()).reshape(-1, CODE_BYTES)

    def keys_at(self, positions: np.ndarray | int) -> np.ndarray:
        runs = np.searchsorted(self._run_starts, positions, side="right") - 1
        return self._run_keys[runs] + positions - self._run_starts[runs]

    def positions_of(self, keys: np.ndarray) -> np.ndarray:
        """Where those of the keys are that this part holds."""
        keys = keys[(keys >= self._run_keys[0]) & (keys <= self.last_key)]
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
            parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))  # type: ignore[call-arg, arg-type]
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


def _in_order(keys: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted by key, with only the last row of each."""
    keys, positions = np.unique(keys[::-1], return_index=True)
    return keys, rows[::-1][positions]


def _extended(parts: list[_Part], keys: np.ndarray, rows: np.ndarray) -> list[_Part]:
    """Appends codes whose keys ascend from above those of the parts."""
    while len(keys):
        if not parts or parts[-1].codes.ntotal >= _PART_CODES:
            parts.append(_Part())
        room = _PART_CODES - parts[-1].codes.ntotal
        parts[-1].append(keys[:room], rows[:room])
        keys, rows = keys[room:], rows[room:]
    return parts


class CodeIndex:
    """Codes of one model under integer keys. Threads may share it."""

    def __init__(self, colour_bytes: int = 0) -> None:
        self.colour_bytes = colour_bytes
        self._parts: list[_Part] = []  # in order of their keys
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(part.codes.ntotal for part in self._parts)

    def add(self, keys: Keys, codes: np.ndarray | bytes) -> None:
        """Adds codes, as rows or end to end. A key that it holds already gets the new code."""
        keys = np.asarray(keys, np.int64)
        rows = np.frombuffer(codes, np.uint8) if isinstance(codes, bytes) else np.ascontiguousarray(codes)
        rows = rows.reshape(len(keys), CODE_BYTES)
        if (keys[1:] <= keys[:-1]).any():
            keys, rows = _in_order(keys, rows)
        with self._lock:
            parts: list[_Part] = []
            for part in self._parts:
                count = keys.searchsorted(part.last_key, side="right")
                parts += part.merged(keys[:count], rows[:count]) if count else [part]
                keys, rows = keys[count:], rows[count:]
            self._parts = _extended(parts, keys, rows)

    def remove(self, keys: Keys) -> None:
        """Forgets those of the keys that it holds."""
        keys = np.asarray(keys, np.int64)
        with self._lock:
            parts: list[_Part] = []
            for part in self._parts:
                if len(gone := part.positions_of(keys)):
                    left = np.delete(np.arange(part.codes.ntotal), gone)
                    fits = parts and parts[-1].codes.ntotal + len(left) <= _PART_CODES
                    parts += _extended([parts.pop()] if fits else [], part.keys_at(left), part.rows()[left])
                else:
                    parts.append(part)
            self._parts = parts

    def nearest(
        self, code: bytes, count: int, *, colour_weight: float = 1.0, among: Keys | None = None
    ) -> list[tuple[int, float]]:
        """The keys and distances of the nearest codes, best first; of all, or of those `among` some keys."""
        # One query cannot use more threads, and idle ones would spin. The setting is the calling thread's.
        faiss.omp_set_num_threads(1)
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
