"""`edgekit-export train lines` and `eval lines`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Backend, BackendName, Json, ModelName, Threads
from edgekit.commands._output import print_json, tell
from edgekit.errors import InputError
from edgekit_export.commands._results import in_words, print_written


class Method(str, Enum):
    default = "default"
    paper = "paper"


Examples = Annotated[
    Path,
    typer.Argument(
        metavar="CROPS|COCO",
        exists=True,
        help="A folder with positive/ and negative/, or a COCO file or the folder that holds it.",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME", help="Only this label, or the label of positive/. Repeatable."),
]
Pictures = Annotated[Path | None, typer.Option(metavar="DIR", help="The pages, if not beside the COCO file.")]


def train(
    examples: Examples,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new model's folder.")],
    labels: Labels = None,
    pictures: Pictures = None,
    method: Annotated[
        Method, typer.Option(help="A small network, or the paper's Real AdaBoost.")
    ] = Method.default,
    start: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Go on from this model, such as diagrams.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Batches, or boosting rounds. [default: by the method]")
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.01, help="Finish a network's schedule by then.")] = 4.0,
    page_px: Annotated[
        int | None, typer.Option(min=64, max=2400, metavar="PX", help="Shrink longer pictures to this.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0.01, max=0.99, help="The least score of a find, for the card.")
    ] = None,
    cells: Annotated[int, typer.Option(min=1, max=8, help="The paper's cells each way.")] = 5,
    minings: Annotated[int, typer.Option(min=0, max=10, help="The paper's searches for hard negatives.")] = 2,
    credit: Annotated[
        tuple[str, str, str] | None, typer.Option(metavar="NAME LICENCE URL", help="The data, for the card.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train a detector for line art, from crops or from pages with boxes.

    Example: edgekit-export train lines pages/labels.json -o symbols/
    """
    from edgekit.cards import Credit, find_model
    from edgekit_export.lines.examples import Crops, find_examples
    from edgekit_export.lines.recipe import Settings, train_model
    from edgekit_export.route import typed_command

    if output.resolve().parent == examples.resolve() and isinstance(find_examples(examples, pictures), Crops):
        raise InputError(f"{output}: would be taken for a folder of crops; put the model outside {examples}")
    settings = Settings(
        labels=labels or (),
        paper=method is Method.paper,
        cells=cells,
        minings=minings,
        steps=steps,
        minutes=minutes,
        page_px=page_px,
        threshold=threshold,
        start=find_model("lines", start) if start else None,
        seed=seed,
        credits=[Credit(*credit) if credit else Credit(examples.resolve().name, "not stated")],
        command=typed_command(),
    )
    train_model(find_examples(examples, pictures), settings, output, tell)
    print_written(output)


def evaluate(
    examples: Examples,
    model: ModelName,
    labels: Labels = None,
    pictures: Pictures = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the card's.")] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the pages with misses or false boxes here.")
    ] = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a line detector: F at IoU 0.5 on pages, or true positives and negatives on crops.

    Example: edgekit-export eval lines held-out/labels.json --model symbols/ --draw errors/
    """
    from edgekit.lines.detector import LineDetector
    from edgekit.pictures import claim_jpeg_path, write_picture
    from edgekit.records import printable
    from edgekit_export.lines.examples import Crops, choose_labels, find_examples, labels_in, read_pages
    from edgekit_export.lines.scoring import PageScores, score_crops

    detector = LineDetector(model, backend=backend.value, threads=threads)
    wanted = choose_labels(detector.design.labels, labels or ())
    found = find_examples(examples, pictures)
    if isinstance(found, Crops):
        results = score_crops(detector, found, wanted, threshold)
    else:
        if (present := labels_in(found)) and not set(present) & set(wanted):
            raise InputError(f"the model finds {', '.join(wanted)}, but the pages have {', '.join(present)}")
        scores = PageScores(wanted)
        for picture, page in zip(found, read_pages(found, wanted), strict=True):
            errors = scores.add(page, detector.detect(page.pixels, threshold=threshold))
            if draw and (errors.false or errors.missed):
                write_picture(claim_jpeg_path(draw, picture.path.stem), errors.draw(page.pixels))
        results = scores.summary()
    for result in results:
        if as_json:
            print_json(result)
        else:
            label = printable(result.pop("label"))
            print(f"{label}: {', '.join(in_words(result, ' '))}")
