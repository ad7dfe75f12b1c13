from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Data
from edgekit.commands._output import tell


def command(
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")], data: Data = None
) -> None:
    """Copy the store, or a server's SQLite database, even while it is in use.

    The copy is a data folder itself: name it with --data, or put it in the original's place.

    Example: edgekit backup /mnt/usb/edgekit-march
    """
    from edgekit.store.backup import back_up
    from edgekit.store.config import data_folder

    names = back_up(data_folder(data), target)
    tell(f"{target}: holds a copy of {' and '.join(names)}")
