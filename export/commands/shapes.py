from pathlib import Path
from typing import Annotated

import typer

from edgekit.errors import InputError


def command(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
    pages: Annotated[int, typer.Option(min=1, max=4000)] = 400,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Draw pages of circles among other shapes, with COCO boxes, to train a line detector on.

    Example: edgekit-export shapes -o shapes/
    """
    from edgekit_export.lines.shapes import write_pages

    if output.exists() and any(output.iterdir()):
        raise InputError(f"{output}: is not empty; name a new folder")
    write_pages(output, pages, seed)
    print(f"Wrote {pages} pages to {output}")
