"""A whole training job: from folders of pictures and fonts to an exported caption model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from edgekit.cards import Model, find_model
from edgekit_export.captions import inputs
from edgekit_export.captions.batches import losses
from edgekit_export.captions.credits import credits_for
from edgekit_export.captions.exporting import export_net
from edgekit_export.captions.generator.materials import Materials
from edgekit_export.captions.generator.typesetting import Typesetter, common_words
from edgekit_export.captions.nets import LineNet, PatchNet
from edgekit_export.learning import (
    WEIGHTS_NAME,
    Plan,
    checkpoint_of,
    fit,
    load_weights,
    save_weights,
    weights_of,
)


@dataclass(frozen=True)
class Sources:
    footage: Sequence[Path] = ()
    backgrounds: Sequence[Path] = ()
    drawings: Sequence[Path] = ()
    fonts: Sequence[Path] = ()


def train_model(
    start: Model,
    sources: Sources,
    plan: Plan,
    folder: Path,
    *,
    from_scratch: bool = False,
    command: str = "",
    report: Callable[[str], None] = lambda line: None,
) -> Model:
    """Trains a net of `start`'s kind, and writes it to `folder`. An interrupted job goes on when repeated."""
    torch.manual_seed(plan.seed)
    net = PatchNet() if start.card.preparation.get("method") == "patches" else LineNet()
    if not from_scratch:
        load_weights(net, weights_of(start))
    fonts = inputs.find_fonts(sources.fonts)
    materials = Materials(
        Typesetter(fonts, common_words()),
        inputs.read_backgrounds(sources.backgrounds),
        inputs.read_drawings(sources.drawings),
        inputs.read_footage(sources.footage),
    )
    report(f"{len(materials.footage)} frames, {len(materials.photos)} backgrounds, {len(fonts)} fonts")
    folder.mkdir(parents=True, exist_ok=True)
    labels = [frame.labels for frame in materials.footage]
    checkpoint = checkpoint_of(folder, start.identity, from_scratch, sources, labels)
    fit(net, partial(losses, net, materials, plan), plan, checkpoint, report)
    save_weights(net, folder / WEIGHTS_NAME)
    pictures = [*sources.footage, *sources.backgrounds, *sources.drawings]
    credits = credits_for(pictures, fonts, [] if from_scratch else start.card.training_data)
    # A trial of a few steps should not spend most of its time on calibration.
    samples = min(64, 4 * plan.steps)
    name = folder.resolve().name
    export_net(
        net,
        materials,
        folder,
        like=start.card,
        name=name,
        credits=credits,
        command=command,
        samples=samples,
        report=report,
    )
    checkpoint.unlink(missing_ok=True)
    return find_model("captions", folder.resolve())
