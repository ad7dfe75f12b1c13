from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._output import tell


def command(
    source: Annotated[Path, typer.Argument(metavar="ONNX", help="A float ONNX file.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new model's folder.")],
    samples: Annotated[
        Path,
        typer.Option(
            metavar="DIR|NPY", help="Typical inputs: pictures, or a .npy file with one in each row."
        ),
    ],
    like: Annotated[
        str | None,
        typer.Option(
            metavar="TASK/NAME", help="Take the card's settings from a model such as style/default."
        ),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="How far the files may disagree, as a share of the output's spread.")
    ] = 0.1,
) -> None:
    """Turn your own float ONNX file into int8 ONNX and TFLite, checked, with a card.

    Example: edgekit-export convert net.onnx --samples pictures/ --like style/default -o mine/
    """
    from edgekit_export.conversion import convert

    convert(source, samples, output, like=like, tolerance=tolerance, report=tell)
    print(f"Wrote {output}")
