"""`edgekit-export train captions` and `eval captions`."""

from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Backend, BackendName, Json, ModelName, Threads
from edgekit.commands._output import print_json, tell
from edgekit_export.commands._results import in_words, print_written


def _several(name: str, metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, exists=True, help=f"{help_text} May be repeated.")


def train(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new model's folder.")],
    footage: Annotated[
        list[Path] | None, typer.Argument(metavar="[COCO]...", help="Frames with every caption labelled.")
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The model to start from: default, paper or your own.")
    ] = "default",
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Take the model's design, but not its weights.")
    ] = False,
    backgrounds: Annotated[
        list[Path] | None, _several("--backgrounds", "DIR|COCO", "Photos without captions.")
    ] = None,
    drawings: Annotated[list[Path] | None, _several("--drawings", "DIR", "Clip art, for cartoons.")] = None,
    fonts: Annotated[
        list[Path] | None, _several("--fonts", "DIR", "Fonts in place of `make fonts`'.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 1500,
    batch: Annotated[int, typer.Option(min=2, max=1024, help="Frames in a step.")] = 8,
    learning_rate: Annotated[
        float | None, typer.Option(min=0, help="The peak. [default: 1e-4, or 4e-3 from scratch]")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Finish the schedule by then.")] = None,
    seed: int = 0,
) -> None:
    """Fine-tune a caption detector on your own footage, or train one from scratch.

    Repeat an interrupted command to go on from its last checkpoint.

    Example: edgekit-export train captions frames/labels.json --backgrounds studio/ -o mine/
    """
    from edgekit.cards import find_model
    from edgekit.errors import InputError
    from edgekit_export.captions.recipe import Sources, train_model
    from edgekit_export.learning import Plan
    from edgekit_export.route import typed_command

    if not footage and not backgrounds:
        raise InputError("nothing to learn from; give labelled frames, --backgrounds, or both")
    sources = Sources(footage or (), backgrounds or (), drawings or (), fonts or ())
    if learning_rate is None:
        learning_rate = 4e-3 if from_scratch else 1e-4
    train_model(
        find_model("captions", model),
        sources,
        Plan(steps, batch, learning_rate, seed, minutes),
        output,
        from_scratch=from_scratch,
        command=typed_command(),
        report=tell,
    )
    print_written(output)


def evaluate(
    labels: Annotated[Path, typer.Argument(metavar="COCO", help="A COCO file, or the folder that holds it.")],
    model: ModelName = "default",
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The frames, if they are not beside the labels.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the card's.")] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the frames with misses or false boxes here.")
    ] = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a caption detector on labelled frames, at IoU 0.5.

    Example: edgekit-export eval captions frames/labels.json --model mine/ --draw errors/
    """
    from edgekit.captions.detector import CaptionDetector
    from edgekit.pictures import claim_jpeg_path, write_picture
    from edgekit_export.captions.inputs import labelled_frames
    from edgekit_export.captions.scoring import Scores, draw_errors

    detector, scores = CaptionDetector(model, backend=backend.value, threads=threads), Scores()
    for path, frame in labelled_frames(labels, pictures):
        found = [caption.box for caption in detector.detect(frame.pixels, threshold=threshold)]
        result = scores.add(frame, found)
        if draw and (result.false or result.missed):
            write_picture(claim_jpeg_path(draw, path.stem), draw_errors(frame, found, result))
    if as_json:
        print_json(scores.summary())
    else:
        print("\n".join(in_words(scores.summary())))
