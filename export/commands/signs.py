from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._output import progress


def command(
    photos: Annotated[Path, typer.Argument(metavar="DIR", exists=True, help="Photos without captions.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.json", help="The COCO file to write.")
    ],
) -> None:
    """Model-label the signs in background photos, for `train captions --backgrounds`.

    Example: edgekit-export signs photos/ -o signs.json
    """
    from edgekit.pictures import find_pictures
    from edgekit_export.captions.signs import label_signs

    paths = list(find_pictures(photos))
    with progress("Photos", len(paths)) as advance:
        print(f"Wrote {label_signs(paths, output, advance)} boxes to {output}")
