"""A process's copy in memory of the codes in the embedded database."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekit.server.connection import Connection, listed
from edgekit.server.database import Likeness
from edgekit.style.index import CodeIndex

_STEP_ROWS = 50_000
_SELECT = "SELECT model, kind, seq, code FROM records WHERE code IS NOT NULL"


class HeldCodes:
    """One index for each model and kind. For one thread at a time."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[str, int], CodeIndex] = defaultdict(CodeIndex)
        self._last_seq = 0
        self._last_position: int | None = None

    def catch_up(self, connection: Connection) -> bool:
        """Takes in a share of what has been written since the last call. Returns whether more is left."""
        [(newest_seq, newest_position)] = connection.rows(
            "SELECT (SELECT coalesce(max(seq), 0) FROM records), coalesce(max(position), 0) FROM recoded"
        )
        if self._last_position is None:
            self._last_position = newest_position
        if self._last_position < newest_position:
            end = min(newest_position, self._last_position + _STEP_ROWS)
            sql = "SELECT DISTINCT seq FROM recoded WHERE position > ? AND position <= ? AND seq <= ?"
            seqs = [seq for (seq,) in connection.rows(sql, [self._last_position, end, self._last_seq])]
            added = self._add(connection.rows(f"{_SELECT} AND seq IN {listed(seqs)}"))
            for key, index in self._indexes.items():
                index.remove(sorted(set(seqs).difference(added.get(key, ()))))
            self._last_position = end
        if self._last_seq < newest_seq:
            end = min(newest_seq, self._last_seq + _STEP_ROWS)
            self._add(connection.rows(f"{_SELECT} AND seq > ? AND seq <= ?", [self._last_seq, end]))
            self._last_seq = end
        return self._last_seq < newest_seq or self._last_position < newest_position

    def nearest(
        self, likeness: Likeness, kinds: list[int], among: Sequence[int] | None = None
    ) -> list[tuple[int, float]]:
        allowed = None if among is None else np.array(among, np.int64)
        found = []
        for (model, kind), index in self._indexes.items():
            if model == likeness.model and kind in kinds:
                index.colour_bytes = likeness.colour_bytes
                found += index.nearest(
                    likeness.code, likeness.limit, colour_weight=likeness.colour_weight, among=allowed
                )
        return sorted(found, key=lambda hit: (hit[1], hit[0]))[: likeness.limit]

    def _add(self, rows: list[Any]) -> dict[tuple[str, int], list[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[row[:2]].append(row)
        added = {key: [row[2] for row in group] for key, group in groups.items()}
        for key, group in groups.items():
            self._indexes[key].add(added[key], b"".join([row[3] for row in group]))
        return added
