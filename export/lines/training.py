"""Trains a default detector's net on sheets, and turns it into a graph."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from edgekit.lines import cells
from edgekit.lines.design import Design
from edgekit.lines.hbop import Voter
from edgekit_export.graphs import from_torch
from edgekit_export.learning import Plan, fit, mixed_precision
from edgekit_export.lines.examples import IGNORED, Page
from edgekit_export.lines.nets import OUTPUT_RANGE, Folded, LineNet
from edgekit_export.lines.sheets import Sheet, SheetMaker
from edgekit_export.route import Graph

_BACKGROUND, _DOUBTFUL = -1, -2
# Places whose logit is lower than this and that hold nothing are left out of the loss, to save time.
_SETTLED_LOGIT = -4.0
_FALSE_ALARM_LOGIT = -1.0
_TOLERANCE = 0.5


def make_targets(page: Page, design: Design, places: int) -> tuple[np.ndarray, np.ndarray]:
    """For each place and size: a label's number or its absence; and a coded box, followed by its weight."""
    kinds = np.full((places, places, len(design.sizes_px)), _BACKGROUND)
    boxes = np.zeros((*kinds.shape, 5), np.float32)
    centres = np.arange(places) * cells.STRIDE_PX + cells.first_centre_px(design)
    for index in np.argsort(-page.boxes[:, 2:].prod(axis=1)):  # so that small objects win shared places
        (x, y, width, height), label = page.boxes[index].tolist(), page.labels[index]
        size = (width * height) ** 0.5
        dx, dy = x + width / 2 - centres, (y + height / 2 - centres)[:, None]
        if label == IGNORED or not cells.SMALLEST_PX <= size <= 1.3 * cells.LARGEST_PX:
            inside = (abs(dx) < width / 2 + 4) & (abs(dy) < height / 2 + 4)
            kinds[inside[..., None] & (kinds == _BACKGROUND)] = _DOUBTFUL
            continue
        away = np.hypot(dx / max(6.4, 0.15 * width), dy / max(6.4, 0.15 * height))
        rows, columns = np.nonzero(away <= 1.8)
        central = away[rows, columns] <= 1
        gaps = np.abs(np.log(size / np.array(design.sizes_px)))
        # Places and sizes that just miss may fire or not, but must give the right box, so that they merge.
        for band in np.flatnonzero(gaps <= gaps.min() + 0.6):
            answers = central & (gaps[band] <= gaps.min() + 0.25)
            free = answers | (kinds[rows, columns, band] < 0)
            at, unit = (rows[free], columns[free], band), design.sizes_px[band]
            kinds[at] = np.where(answers[free], label, _DOUBTFUL)
            target = np.empty((len(rows), 5), np.float32)
            target[:, 0], target[:, 1] = dx[columns] / unit, dy[rows, 0] / unit
            target[:, 2:4] = np.log(width / unit), np.log(height / unit)
            target[:, 4] = np.where(answers, 1, 0.15) * max(1, central.sum()) ** -0.7
            boxes[at] = target[free]
    boxes[..., :4] *= cells.BOX_CODING
    return kinds, boxes


def _features(voter: Voter, sheets: Sequence[Sheet]) -> np.ndarray:
    stacked = cells.cell_features(voter, np.vstack([sheet.page.pixels for sheet in sheets]))
    return stacked.reshape(len(sheets), -1, *stacked.shape[1:])


def _loss(output: torch.Tensor, kinds: np.ndarray, boxes: np.ndarray, sheets: int) -> torch.Tensor:
    """Focal loss, which spends itself on the hard negatives, and the boxes' error. Takes a row per place."""
    kind, box = (torch.from_numpy(array).to(output.device) for array in (kinds, boxes))
    logits, is_object = output[:, :-4], kind >= 0
    truth = (kind[:, None] == torch.arange(logits.shape[1], device=output.device)).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    focal = (entropy * (truth - logits.sigmoid()).abs().square()).sum(dim=1)
    box_error = (output[:, -4:] - box[:, :4]).abs().mean(dim=1)
    total = (
        focal @ torch.where(is_object, box[:, 4], 0.5 * (kind == _BACKGROUND)) + 0.5 * box_error @ box[:, 4]
    )
    return total / (box[is_object, 4].sum() + sheets)


def train_net(
    net: LineNet,
    design: Design,
    maker: SheetMaker,
    plan: Plan,
    checkpoint: Path,
    report: Callable[[str], None],
) -> None:
    voter = Voter()

    def losses(device: torch.device, _: int) -> Iterator[torch.Tensor]:
        while True:
            sheets = [maker.make() for _ in range(plan.batch)]
            upright = torch.tensor([not sheet.turned for sheet in sheets], device=device)
            with mixed_precision(device):
                output = net(torch.from_numpy(_features(voter, sheets)).to(device), upright)
            targets = [make_targets(sheet.page, design, output.shape[1]) for sheet in sheets]
            kinds, boxes = map(np.stack, zip(*targets, strict=True))
            output = output.reshape(kinds.size, -1)
            best = output.detach()[:, :-4].amax(dim=1).float().cpu().numpy().reshape(kinds.shape)
            alarms = np.where(kinds == _BACKGROUND, best, -np.inf)
            for sheet, logits in zip(sheets, alarms, strict=True):
                if logits.max() > _FALSE_ALARM_LOGIT:
                    row, column, _band = np.unravel_index(logits.argmax(), logits.shape)
                    maker.remember(
                        sheet, *(np.array([column, row]) * cells.STRIDE_PX + cells.first_centre_px(design))
                    )
            used = np.flatnonzero((boxes[..., 4] > 0) | (alarms > _SETTLED_LOGIT))
            rows = output.index_select(0, torch.from_numpy(used).to(device)).float()
            yield _loss(rows, kinds.ravel()[used], boxes.reshape(-1, 5)[used], len(sheets))

    fit(net, losses, plan, checkpoint, report)


def as_graph(net: LineNet, maker: SheetMaker, samples: int) -> Graph:
    """Calibrates int8 on `samples` pairs of sheets. The net cannot be trained further."""
    voter = Voter()
    sheets = [
        np.hstack(list(_features(voter, [maker.make(), maker.make()])))[None] for _ in range(samples + 2)
    ]
    checks = [sheets.pop(), sheets.pop()[:, :32, :48]]
    axes = {"cells": {1: "rows", 2: "columns"}, "places": {1: "place_rows", 2: "place_columns"}}
    model = from_torch(Folded(net), {"cells": checks[0]}, ["places"], axes)
    logits = next(node.output[0] for node in reversed(model.graph.node) if node.op_type == "Conv")
    return Graph(model, sheets, checks, _TOLERANCE, ranges={logits: OUTPUT_RANGE})
