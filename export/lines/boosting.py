"""The paper's classifier: Real AdaBoost, whose weak learners each look one value up in a table of bins."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from edgekit.boxes import ious, overlap_areas
from edgekit.lines.design import Design
from edgekit.lines.hbop import Voter
from edgekit.lines.windows import Integrals, scan
from edgekit_export.graphs import GraphBuilder
from edgekit_export.lines.examples import IGNORED, Page
from edgekit_export.lines.sizing import MARGIN
from edgekit_export.route import Graph

BINS = 16
_NEGATIVES_PER_ROUND = 4000
_JITTERS = 6


def _slots(features: np.ndarray) -> np.ndarray:
    """Each value's place in the flat table. Values are from 0 to 1."""
    bins = np.minimum(features.astype(np.float32) * BINS, BINS - 1).astype(np.intp)
    return bins + np.arange(features.shape[1]) * BINS


def boost(positives: np.ndarray, negatives: np.ndarray, rounds: int) -> np.ndarray:
    """Returns a table of values × bins. Learners that chose the same value are added into one row."""
    slots = _slots(positives), _slots(negatives)
    weights = [np.full(len(side), 0.5 / len(side)) for side in slots]
    table = np.zeros((positives.shape[1], BINS))
    smoothing = 1 / (len(positives) + len(negatives))
    for _ in range(rounds):
        plus, minus = (
            np.bincount(side.ravel(), weight.repeat(len(table)), table.size).reshape(table.shape)
            for side, weight in zip(slots, weights, strict=True)
        )
        best = np.sqrt(plus * minus).sum(axis=1).argmin()
        outputs = 0.5 * np.log((plus[best] + smoothing) / (minus[best] + smoothing))
        table[best] += outputs
        for side, weight, sign in zip(slots, weights, (-1, 1), strict=True):
            weight *= np.exp(sign * outputs)[side[:, best] % BINS]
        total = weights[0].sum() + weights[1].sum()
        weights = [weight / total for weight in weights]
    return table


def apply_table(table: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The strong classifier's sum, for use while training."""
    return table.ravel()[_slots(features)].sum(axis=1)


def as_graph(tables: Sequence[np.ndarray], checks: np.ndarray) -> Graph:
    """One table for each label. A look-up has nothing to quantize, so the int8 files equal the float ones."""
    values = len(tables[0])
    graph = GraphBuilder()
    scaled = graph("Mul", graph.input("hbop", np.float32, ["windows", values]), float(BINS))
    bins = graph("Cast", graph("Min", scaled, BINS - 1.0), to=TensorProto.INT32)
    slots = graph("Add", bins, np.arange(values, dtype=np.int32)[None] * BINS)
    outputs = graph("Gather", np.stack([table.ravel() for table in tables], axis=1), slots)
    graph("ReduceSum", outputs, np.array([1]), keepdims=0, name="logits")
    model = graph.finish({"logits": (np.float32, ["windows", len(tables)])})
    return Graph(model, [], [checks[:64], checks[:1]], 0.01)


def windows_around(boxes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Several windows for each box, as far off as the scan's own may be."""
    boxes = boxes.repeat(_JITTERS, axis=0)
    sides = MARGIN * boxes[:, 2:].max(axis=1, keepdims=True) * random.uniform(0.9, 1.12, (len(boxes), 1))
    corners = boxes[:, :2] + (boxes[:, 2:] - sides) / 2 + sides * random.uniform(-0.05, 0.05, (len(boxes), 2))
    return np.c_[corners, sides].round().astype(int)


def are_background(windows: np.ndarray, page: Page, label: int) -> np.ndarray:
    inner = np.c_[windows[:, :2] + windows[:, 2:] * (1 - 1 / MARGIN) / 2, windows[:, [2, 2]] / MARGIN]
    ignored = overlap_areas(inner, page.boxes[page.labels == IGNORED]).sum(axis=1) > 0.5 * inner[:, 2] ** 2
    return ~ignored & (ious(inner, page.boxes[page.labels == label]).max(axis=1, initial=0) < 0.3)


def train_tables(
    design: Design,
    pages: Sequence[Page],
    crops: Sequence[tuple[np.ndarray, int]],
    *,
    rounds: int,
    minings: int,
    seed: int,
    report: Callable[[str], None],
) -> Graph:
    """Learns from pages' boxes and from crops' HBOP, then scans the pages for hard negatives `minings` times.

    A crop whose label number is below 0 is a negative.
    """
    random, voter, labels = np.random.default_rng(seed), Voter(), range(len(design.labels))
    positives = [[hbop[None] for hbop, number in crops if number == label] for label in labels]
    negatives = [[hbop[None] for hbop, number in crops if number != label] for label in labels]
    quota = -(-_NEGATIVES_PER_ROUND // max(1, len(pages)))
    tables: list[np.ndarray] = []

    def collect(page: Page) -> None:
        integrals = Integrals(voter, page.pixels)

        def score(windows: np.ndarray) -> np.ndarray:
            if not tables:  # at first, any window with ink will do
                return random.random((len(windows), len(labels))) - 0.8
            features = integrals.hbop(windows, design.cells)
            return np.stack([apply_table(table, features) for table in tables], axis=1)

        windows, _, found = scan(integrals, design.sizes_px, score)
        for label in labels:
            if not tables:
                around = windows_around(page.boxes[page.labels == label], random)
                positives[label].append(integrals.hbop(around, design.cells))
            false = random.permutation(windows[found == label])[: 4 * quota]
            negatives[label].append(
                integrals.hbop(false[are_background(false, page, label)][:quota], design.cells)
            )

    for mining in range(minings + 1):
        for page in pages if mining or not crops else ():
            collect(page)
        sides = [(np.concatenate(positives[label]), np.concatenate(negatives[label])) for label in labels]
        report(f"boosting on {sum(len(plus) + len(minus) for plus, minus in sides):,} windows")
        # A blank window stands in where pages have no other ink.
        tables = [boost(plus, np.r_[minus, 0 * plus[:1]], rounds) for plus, minus in sides]
    return as_graph(tables, sides[0][0])
