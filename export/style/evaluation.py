"""Scores an exported style model on a folder of styles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from edgekit.cards import Model
from edgekit.records import CODE_BYTES
from edgekit.style.colour import byte_weights
from edgekit.style.encoder import Preparation, StyleEncoder
from edgekit_export.style.descriptor import Weighting
from edgekit_export.style.folders import Collection, for_each
from edgekit_export.style.paper import histograms_of, weigh
from edgekit_export.style.projection import fit_projection, to_levels
from edgekit_export.style.scores import Scores, score

_DIMENSIONS = (8, 16, 32, 48, 64, 80, 128)
_BITS = (1, 2, 3, 4, 5, 6, 8)


class Point(NamedTuple):
    dimensions: int
    bits: int
    mean_average_precision: float


@dataclass(frozen=True)
class Evaluation:
    model: Model
    gallery: Collection
    queries: Sequence[Path] | None = None
    """Another file for each picture of the gallery, such as its photograph."""
    colour_weight: float = 1.0
    backend: str = "auto"
    threads: int | None = None

    def scores(self) -> Scores:
        self.gallery.require_labels()
        queries = None if self.queries is None else self._codes(self.queries)
        return score(self._codes(self.gallery.paths), self.gallery.styles, queries)

    def curve(self, fitted_on: Collection) -> Iterator[Point]:
        """mAP after PCA + ITQ to fewer dimensions and bits, as in the paper.

        The paper's model starts from its 256 values, and a network from its 48 bytes.
        """
        values = self._values(self.gallery.paths)
        basis = values if fitted_on is self.gallery else self._values(fitted_on.paths)
        queries = values if self.queries is None else self._values(self.queries)
        for dimensions in (count for count in _DIMENSIONS if count <= values.shape[1]):
            matrix, offset = fit_projection(basis, dimensions)
            for bits in _BITS:
                codes, asked = (to_levels(rows @ matrix + offset, bits) for rows in (values, queries))
                found = score(codes, self.gallery.styles, asked).mean_average_precision
                yield Point(dimensions, bits, round(found, 4))

    def _codes(self, paths: Sequence[Path]) -> np.ndarray:
        weights = byte_weights(Preparation.of(self.model).colour_bytes, self.colour_weight)
        codes = for_each(
            paths, lambda: StyleEncoder(self.model, backend=self.backend, threads=1).encode_file, self.threads
        )
        return np.frombuffer(b"".join(codes), np.uint8).reshape(-1, CODE_BYTES) * weights

    def _values(self, paths: Sequence[Path]) -> np.ndarray:
        if weighting := self.model.card.preparation.get("weighting"):
            return weigh(histograms_of(paths, self.threads), msgspec.convert(weighting, Weighting))
        return self._codes(paths)
