"""What the commands that compare stored style codes share."""

from typing import Annotated

import typer

from edgekit.commands._output import tell

ColourWeight = Annotated[
    float,
    typer.Option(
        "--colour-weight",
        "--color-weight",
        metavar="W",
        help="Colour's weight against line and texture; 0 ignores colour.",
    ),
]


def tell_of_other_models(count: int) -> None:
    if count:
        tell(f"{count:,} records with codes from another style model are left out; see `edgekit reencode`")
