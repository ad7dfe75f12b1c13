"""Fits the paper's model to a folder of pictures, which needs no labels unless the weighting is tuned."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgekit.cards import Model
from edgekit.engine import onnx_runner
from edgekit.pictures import read_picture
from edgekit.records import CODE_BYTES
from edgekit_export.route import Graph, export_model
from edgekit_export.style.descriptor import (
    PREPARATION,
    Weighting,
    code_graph,
    histograms_graph,
    weighting_graph,
)
from edgekit_export.style.folders import Collection, for_each, joined
from edgekit_export.style.projection import fit_projection

TOLERANCE_LEVELS = 3.0
_CHECKS = 8
_TRIPLETS = 25_000
_GRID = np.arange(1, 21) / 20


def _prepared(path: Path) -> np.ndarray:
    return PREPARATION(read_picture(path, enough_px=PREPARATION.side_px).pixels)


def histograms_of(paths: Sequence[Path], threads: int | None = None) -> np.ndarray:
    content = histograms_graph().SerializeToString()

    def make_worker() -> Callable[[Path], np.ndarray]:
        run = onnx_runner(content, 1)
        return lambda path: run([_prepared(path)])[0][0]

    return np.stack(for_each(paths, make_worker, threads))


def weigh(shares: np.ndarray, weighting: Weighting) -> np.ndarray:
    return onnx_runner(weighting_graph(weighting).SerializeToString(), 1)([shares])[0]


def tune(shares: np.ndarray, styles: np.ndarray) -> Weighting:
    """The powers and colour weight that order the most triplets rightly, found one at a time, twice over."""
    random = np.random.default_rng(0)
    members = [np.flatnonzero(styles == style) for style in range(styles.max() + 1)]
    query, other = random.integers(len(styles), size=(2, _TRIPLETS))
    same = np.array([members[style][random.integers(len(members[style]))] for style in styles[query]])
    usable = (same != query) & (styles[other] != styles[query])
    query, same, other = np.unique(np.stack([query, same, other])[:, usable], axis=1)

    def right_triplets(weighting: Weighting) -> int:
        values = weigh(shares, weighting)
        anchors = values[query]
        near, far = (np.einsum("ij,ij->i", *[anchors - values[rows]] * 2) for rows in (same, other))
        return int((near < far).sum())

    best = Weighting()
    for field in fields(Weighting) * 2:
        best = max(
            [best, *(replace(best, **{field.name: float(step)}) for step in _GRID)], key=right_triplets
        )
    return best


def export_paper(
    collections: Sequence[Collection],
    folder: Path,
    *,
    tuned: bool,
    report: Callable[[str], None],
    **card: Any,
) -> Model:
    paths, styles = joined(collections, labelled=tuned)
    if len(paths) <= CODE_BYTES:
        report(f"only {len(paths)} pictures, so the code will use fewer than its {CODE_BYTES} dimensions")
    shares = histograms_of(paths)
    weighting = tune(shares, styles) if tuned else Weighting()
    report(f"using {weighting}")
    values = weigh(shares, weighting)
    graph = Graph(
        code_graph(weighting, values.mean(axis=0), *fit_projection(values, CODE_BYTES)),
        calibration=[],
        checks=[_prepared(path) for path in paths[:: -(-len(paths) // _CHECKS)]],
        tolerance=TOLERANCE_LEVELS,
        quantize=lambda node: False,  # counts of pixels do not fit in 8 bits
        quantize_weights=lambda node: node.op_type == "Gemm",
    )
    preparation = msgspec.to_builtins(PREPARATION) | {"weighting": asdict(weighting)}
    return export_model(folder, {"net": graph}, report, task="style", preparation=preparation, **card)
