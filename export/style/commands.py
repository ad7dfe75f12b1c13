"""`edgekit-export train style` and `eval style`."""

from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Backend, BackendName, Json, ModelName, Threads
from edgekit.commands._output import print_json, tell
from edgekit.commands._style import ColourWeight
from edgekit.errors import InputError
from edgekit_export.commands._results import in_words, print_written


class Method(str, Enum):
    auto = "auto"
    net = "net"
    paper = "paper"


def train(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Pictures, in a subfolder for each style or loose.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new model's folder.")],
    method: Annotated[
        Method, typer.Option(help="The network, or the paper's PCA + ITQ, which auto takes without labels.")
    ] = Method.auto,
    tune: Annotated[
        bool, typer.Option("--tune", help="Tune the paper's powers and colour weight on triplets.")
    ] = False,
    model: Annotated[str, typer.Option(metavar="NAME|FILE", help="The network to start from.")] = "default",
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    steps: Annotated[int, typer.Option(min=1)] = 300,
    batch: Annotated[int, typer.Option(min=8, max=4096, help="Pictures in a step.")] = 64,
    learning_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="The peak. [default: 3e-4, or 4e-3 from scratch]")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Finish the schedule by then.")] = None,
    seed: int = 0,
) -> None:
    """Fit a style model to your own pictures.

    Example: edgekit-export train style artists/ -o mine/
    """
    from edgekit.cards import find_model
    from edgekit_export.route import typed_command
    from edgekit_export.style.folders import Collection

    collections = [Collection.read(folder) for folder in folders]
    if method is Method.auto:
        labelled = any(collection.is_labelled for collection in collections)
        method = Method.net if labelled and not tune else Method.paper
    credits = [credit for collection in collections for credit in collection.credits()]
    card = {"name": output.resolve().name, "command": typed_command()}
    if method is Method.paper:
        from edgekit_export.style.paper import export_paper

        export_paper(collections, output, tuned=tune, report=tell, training_data=credits, **card)
    elif tune:
        raise InputError("--tune is for the paper's descriptor; leave out --method net")
    else:
        from edgekit_export.learning import Plan
        from edgekit_export.style.training import train_net

        start = None if from_scratch else find_model("style", model)
        credits += [credit for credit in (start.card.training_data if start else []) if credit not in credits]
        rate = (4e-3 if from_scratch else 3e-4) if learning_rate is None else learning_rate
        plan = Plan(steps, batch, rate, seed, minutes)
        train_net(collections, start, plan, output, tell, training_data=credits, **card)
    print_written(output)


def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Pictures, in a subfolder for each style.")],
    model: ModelName = "default",
    queries: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take the queries from here: the same pictures through a camera."),
    ] = None,
    colour_weight: ColourWeight = 1.0,
    curve: Annotated[
        bool, typer.Option("--curve", help="Also give mAP against the code's dimensions and bits.")
    ] = False,
    fit_on: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Fit the curve's PCA + ITQ here. [default: on DIR]")
    ] = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a style model: mAP, precision at 1 and triplet accuracy.

    Example: edgekit-export eval style artists/ --model mine/ --curve
    """
    from edgekit.cards import find_model
    from edgekit_export.style.evaluation import Evaluation
    from edgekit_export.style.folders import Collection

    if fit_on and not curve:
        raise InputError("--fit-on goes with --curve")
    found, gallery = find_model("style", model), Collection.read(folder)
    photographed = gallery.twins_in(queries) if queries else None
    evaluation = Evaluation(found, gallery, photographed, colour_weight, backend.value, threads)
    scores = {name: round(value, 4) for name, value in asdict(evaluation.scores()).items()}
    sizes = {"pictures": len(gallery.paths), "styles": len(gallery.style_names)}
    summary = {"model": found.identity, **sizes, **scores}
    points = list(evaluation.curve(Collection.read(fit_on) if fit_on else gallery)) if curve else []
    if as_json:
        print_json(summary | ({"curve": [point._asdict() for point in points]} if curve else {}))
        return
    print("\n".join(in_words(summary)))
    for dimensions in sorted({point.dimensions for point in points}):
        row = (f"{p.bits}: {p.mean_average_precision:.3f}" for p in points if p.dimensions == dimensions)
        print(f"mAP at {dimensions:3} dimensions, by bits  {'  '.join(row)}")
