from pathlib import Path
from typing import Annotated

import typer


def command(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The model's folder.")],
) -> None:
    """Export the HBOP extractor, which has nothing to train.

    Example: edgekit-export hbop -o extractor/
    """
    from edgekit_export.lines.extractor import export_extractor

    export_extractor(output)
    print(f"Wrote {output}")
