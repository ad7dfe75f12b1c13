"""Options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class BackendName(str, Enum):
    auto = "auto"
    onnx = "onnx"
    tflite = "tflite"


def _or_configured(context: typer.Context, given: Path | None) -> Path | None:
    """Every command finds the store that `run` fills. One that takes --config reads its own file."""
    if given or any("--config" in parameter.opts for parameter in context.command.params):
        return given
    from edgekit.config_file import configured_data

    return configured_data()


Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Pictures, or folders to search.")]
ModelName = Annotated[
    str, typer.Option("--model", metavar="NAME|FILE", help="A shipped model, or the files of your own.")
]
Backend = Annotated[BackendName, typer.Option("--backend", help="The model runtime.")]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, metavar="N", help="Threads to use. [default: all cores]")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Draw = Annotated[Path | None, typer.Option("--draw", metavar="DIR", help="Write marked pictures here.")]
Data = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        envvar="EDGEKIT_DATA",
        callback=_or_configured,
        help="The store's folder. [default: `data` in the configuration, or ~/.local/share/edgekit]",
    ),
]
