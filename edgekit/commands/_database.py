"""The option that the server's commands share."""

from typing import Annotated

import typer

DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        envvar="EDGEKIT_DATABASE",
        help="A PostgreSQL database, in place of SQLite in the data folder.",
    ),
]
