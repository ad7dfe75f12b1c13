"""Trains the default style network on folders of styles, and exports it."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from edgekit.cards import Model
from edgekit_export import learning
from edgekit_export.graphs import from_torch
from edgekit_export.route import Graph, export_model
from edgekit_export.style.batches import GROUP, Batch, Batches, Examples
from edgekit_export.style.folders import Collection
from edgekit_export.style.net import PREPARATION, CodeNet, StyleNet

TOLERANCE_LEVELS = 10.0
"""For the worst check, as a root mean square over the bytes. Codes of two styles differ by about 35 levels,
and a sound int8 net differs from its float one by 1 or 2, and by 9 on one picture in a hundred."""
TEMPERATURE = 0.1
_CHECKS = 16


def _contrast(values: Tensor, same: Tensor, other: Tensor) -> Tensor:
    """Each pair in one style must be nearer than the pictures of other styles (Khosla et al., 2020)."""
    likeness = values @ values.T / values.square().sum(1).mean() / TEMPERATURE
    rivals = likeness.masked_fill(~other, -1e4).logsumexp(1, keepdim=True)
    pairs = same & ~torch.eye(len(values), dtype=torch.bool, device=values.device)
    return ((torch.nn.functional.softplus(rivals - likeness) * pairs).sum(1) / pairs.sum(1)).mean()


def loss_of(net: StyleNet, batch: Batch) -> Tensor:
    """Of the whole code, and of each part alone, since a search may weigh either part down."""
    with learning.mixed_precision(batch.pictures.device):
        line, colour = net(batch.pictures)
    same_lines, same_look = (labels[:, None] == labels for labels in (batch.lines, batch.looks))
    # A recolouring may be too slight to see, so it is never asked to differ from its original.
    other = ~same_lines
    parts = 0.6 * _contrast(line, same_lines, other) + 0.15 * _contrast(colour, same_look, other)
    return _contrast(torch.cat([line, colour], 1), same_look, other) + parts


def fit(
    net: StyleNet, examples: Examples, plan: learning.Plan, checkpoint: Path, report: Callable[[str], None]
) -> None:
    def losses(device: torch.device, first_step: int) -> Iterator[Tensor]:
        batches = Batches(examples, device)
        while True:
            yield loss_of(net, batches.draw(plan.batch // GROUP))

    learning.fit(net, losses, plan, checkpoint, report)


def export_net(
    net: StyleNet, examples: Examples, folder: Path, samples: int, report: Callable[[str], None], **card: Any
) -> Model:
    """Calibrates on about `samples` training pictures, and checks the files on a few plain ones."""
    torch.manual_seed(0)
    drawn = Batches(examples, torch.device("cpu")).draw(-(-samples // GROUP)).pictures
    calibration = drawn.round().to(torch.uint8).permute(0, 2, 3, 1).numpy()[:, None]
    checks = examples.pictures[np.linspace(0, len(examples.pictures) - 1, _CHECKS).astype(int), None]
    graph = Graph(
        from_torch(CodeNet(net), {"image": checks[0]}, ["code"]),
        list(calibration),
        list(checks),
        TOLERANCE_LEVELS,
        # White balance, the first layer, colour and the pooled statistics need more than 8 bits.
        quantize=lambda node: node.op_type == "Conv" and not re.search(r"palette|stages\.0\.0", node.name),
        quantize_weights=lambda node: not re.search(r"palette\.0|stages\.0\.0", node.name),
        percentile=100,
    )
    preparation = msgspec.to_builtins(PREPARATION)
    return export_model(folder, {"net": graph}, report, task="style", preparation=preparation, **card)


def train_net(
    collections: Sequence[Collection],
    start: Model | None,
    plan: learning.Plan,
    folder: Path,
    report: Callable[[str], None],
    **card: Any,
) -> Model:
    """Trains on from `start`, or from scratch. An interrupted job goes on when it is repeated."""
    torch.manual_seed(plan.seed)
    net = StyleNet()
    if start:
        learning.load_weights(net, learning.weights_of(start))
    examples = Examples.read(collections)
    report(f"{len(examples.styles):,} pictures in {examples.styles[-1] + 1:,} styles")
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = learning.checkpoint_of(folder, start and start.identity, examples.styles.tolist())
    fit(net, examples, plan, checkpoint, report)
    learning.save_weights(net, folder / learning.WEIGHTS_NAME)
    model = export_net(net, examples, folder, min(256, plan.steps * plan.batch), report, **card)
    checkpoint.unlink(missing_ok=True)
    return model
