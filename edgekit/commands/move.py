from typing import Annotated

import typer

from edgekit.commands._options import Data
from edgekit.commands._output import progress, tell


def command(
    url: Annotated[
        str,
        typer.Option("--to", metavar="URL", envvar="EDGEKIT_DATABASE", help="An empty PostgreSQL database."),
    ],
    data: Data = None,
    index_memory_mb: Annotated[
        int,
        typer.Option(
            min=1, metavar="N", help="Memory for building the index: about 800 per million records."
        ),
    ] = 1000,
) -> None:
    """Copy a server's records and tokens from SQLite to PostgreSQL. The SQLite file is left as it is.

    Example: edgekit move --to postgresql://edgekit@db.example.org/edgekit
    """
    from edgekit.server.move import move_to_postgres
    from edgekit.store import data_folder

    with progress("Copying, then indexing", 1.01) as advance:
        count = move_to_postgres(data_folder(data), url, index_memory_mb=index_memory_mb, on_progress=advance)
    tell(f"Moved {count:,} records; now start `edgekit serve` with this address as --database")
