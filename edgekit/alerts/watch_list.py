"""Matches records against the words and pictures that the owner is watching for."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edgekit.alerts.config import MAX_ENTRIES, AlertsConfig
from edgekit.errors import InputError
from edgekit.pictures import find_pictures
from edgekit.records import CODE_BYTES, Record
from edgekit.store.words import spaced_phrases, terms_of

_REMEMBERED = 10_000


class Alert(NamedTuple):
    kind: Literal["words", "picture"]
    match: str
    """The entry of `words`, or the reference picture's file name."""
    distance: float | None = None


class WatchList:
    """`encode_file` must use the style model that made the records' codes."""

    def __init__(self, config: AlertsConfig, encode_file: Callable[[str], bytes]) -> None:
        self._phrases = {query: spaced_phrases(query) for query in config.words}
        self._paths = [path for entry in config.pictures for path in _references(entry)]
        if len(self._paths) > MAX_ENTRIES:
            raise InputError(
                f"alerts.pictures: has {len(self._paths):,} pictures; the limit is {MAX_ENTRIES:,}"
            )
        codes = np.frombuffer(b"".join(map(encode_file, self._paths)), np.uint8)
        self._codes, self._within = codes.reshape(-1, CODE_BYTES).astype(np.float32), config.within or 0
        self._raised: OrderedDict[tuple[str, str], None] = OrderedDict()

    def alerts(self, record: Record) -> Iterator[Alert]:
        """What this revision matches, and no earlier revision of the record did."""
        for alert in self._matches(record):
            key = record.id, alert.match if alert.kind == "words" else ""
            if key not in self._raised:
                self._raised[key] = None
                if len(self._raised) > _REMEMBERED:
                    self._raised.popitem(last=False)
                yield alert

    def _matches(self, record: Record) -> Iterator[Alert]:
        if record.text and self._phrases:
            text = f" {' '.join(terms_of(record.text))} "
            for query, phrases in self._phrases.items():
                if all(phrase in text for phrase in phrases):
                    yield Alert("words", query)
        if record.code and self._paths:
            distances = np.linalg.norm(self._codes - np.frombuffer(record.code, np.uint8), axis=1)
            nearest = int(distances.argmin())
            if distances[nearest] <= self._within:
                yield Alert("picture", Path(self._paths[nearest]).name, round(float(distances[nearest]), 1))


def _references(entry: str) -> list[str]:
    paths = list(find_pictures(entry))
    if not paths:
        raise InputError(f"{entry}: no pictures in this folder, which alerts.pictures names")
    return paths
