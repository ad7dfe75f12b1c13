"""Turns a trained caption net into the files that `--model` takes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from edgekit.captions.lines import as_input
from edgekit.cards import Card, Credit, Model
from edgekit_export.captions.batches import SIZES
from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.frames import make_frame
from edgekit_export.captions.generator.materials import Materials
from edgekit_export.captions.nets import LineNet, Net
from edgekit_export.graphs import from_torch
from edgekit_export.route import Graph, export_model

# Beyond ±6 a sigmoid moves by less than one of its own steps, so steps spent there would be lost.
_LOGIT_RANGE = (-6.0, 6.0)
_TOLERANCE = 0.05


def export_net(
    net: Net,
    materials: Materials,
    folder: Path,
    *,
    like: Card,
    name: str,
    credits: Sequence[Credit],
    command: str,
    samples: int = 64,
    report: Callable[[str], None] = lambda line: None,
) -> Model:
    """Calibrates int8 on `samples` generated frames, and checks the four files on others.

    The working size and the thresholds are those of `like`.
    """
    by_lines = isinstance(net, LineNet)
    dice = Dice("calibration")

    def sample(size: tuple[int, int]) -> np.ndarray:
        frames = make_frame(dice, materials, *size).pixels[None]
        return as_input(frames) if by_lines else frames

    checks = [sample(size) for size in list(SIZES)[:3]]
    sizes = {"image": {1: "height", 2: "width"}, "cells": {1: "rows", 2: "columns"}}
    model = from_torch(net, {"image": checks[0]}, ["cells"], sizes)
    logits = next(node.input[0] for node in model.graph.node if node.op_type == "Sigmoid")
    calibration = [sample(dice.weighted(SIZES)) for _ in range(samples)]
    return export_model(
        folder,
        {"net": Graph(model, calibration, checks, _TOLERANCE, ranges={logits: _LOGIT_RANGE})},
        report,
        task="captions",
        name=name,
        preparation=like.preparation,
        thresholds=like.thresholds,
        training_data=list(credits),
        command=command,
    )
