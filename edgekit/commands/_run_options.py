"""Options of the commands that read the configuration. One that is not given leaves the file's setting."""

from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import BackendName

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="EDGEKIT_CONFIG",
        help="A TOML file of settings. [default: ~/.config/edgekit/config.toml, if it exists]",
    ),
]
BackendOverride = Annotated[
    BackendName | None, typer.Option("--backend", help="The model runtime. [default: auto]")
]
Watched = Annotated[
    list[str] | None,
    typer.Option(
        "--watch", metavar="X,Y,W,H", help="Take captions only from here, in fractions of the frame."
    ),
]
Ignored = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="X,Y,W,H", help="Take none from here. Both repeat.")
]


def numbers(text: str, option: str, count: int, example: str) -> list[float]:
    try:
        values = [float(part) for part in text.lower().replace("x", ",").replace("×", ",").split(",")]
    except ValueError:
        values = []
    if len(values) != count:
        raise typer.BadParameter(f"write it like {example}", param_hint=option)
    return [int(value) if value.is_integer() else value for value in values]


def regions(watch: list[str] | None, ignore: list[str] | None) -> dict[str, list[list[float]] | None]:
    """The settings for [captions]."""
    return {
        key: [numbers(text, f"--{key}", 4, "0,0.7,1,0.3") for text in texts] if texts else None
        for key, texts in (("watch", watch), ("ignore", ignore))
    }
