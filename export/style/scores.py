"""How well codes find their own style: mAP, precision at 1 and triplet accuracy."""

from dataclasses import dataclass

import numpy as np

from edgekit.errors import InputError


@dataclass(frozen=True)
class Scores:
    mean_average_precision: float
    precision_at_1: float
    triplet_accuracy: float
    """How often a picture of the query's style is nearer than one of another, over all such pairs."""


def score(codes: np.ndarray, styles: np.ndarray, queries: np.ndarray | None = None) -> Scores:
    """Each picture is a query against all the others, by Euclidean distance.

    `queries` holds another code for each picture, such as that of its photograph. Among equal distances the
    query's own style ranks last, so that equal codes earn nothing.
    """
    gallery = codes.astype(np.float64)
    lengths = np.square(gallery).sum(axis=1)
    rows = []
    for index, query in enumerate(gallery if queries is None else queries.astype(np.float64)):
        distances = lengths - 2 * (gallery @ query)
        same = styles == styles[index]
        others = np.sort(distances[~same])
        same[index] = False
        if not same.any() or not len(others):
            continue
        others_before = np.searchsorted(others, np.sort(distances[same]), side="right")
        found = np.arange(1, len(others_before) + 1)
        precision = (found / (found + others_before)).mean()
        rows.append((precision, others_before[0] == 0, 1 - others_before.mean() / len(others)))
    if not rows:
        raise InputError("scoring needs at least two styles, one of them with two pictures or more")
    return Scores(*np.mean(rows, axis=0).tolist())
