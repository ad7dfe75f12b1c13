from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgekit.commands._database import DatabaseUrl
from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json, tell

if TYPE_CHECKING:
    from edgekit.server.database import Database

command = typer.Typer(
    help="Make, list and revoke the server's tokens.", no_args_is_help=True, rich_markup_mode=None
)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The device or the person.")]


class Role(str, Enum):
    device = "device"
    viewer = "viewer"


def _open(data: Path | None, url: str | None, *, create: bool = False) -> "Database":
    from edgekit.server.database import open_database
    from edgekit.store import data_folder

    return open_database(data_folder(data), url, create=create)


@command.command()
def add(
    name: Name,
    role: Annotated[Role, typer.Option(help="A device only sends its records, and a viewer only reads.")],
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Make a token and print it, this once.

    Example: edgekit token add lobby-1 --role device
    """
    from edgekit.server.tokens import add_token

    with _open(data, database_url, create=True) as database:
        print(add_token(database, name, role.value))


@command.command("list")
def show(data: Data = None, database_url: DatabaseUrl = None, as_json: Json = False) -> None:
    """Print each token's name and role."""
    from edgekit.server.tokens import list_tokens

    with _open(data, database_url) as database:
        tokens = list_tokens(database)
    for token in tokens:
        if as_json:
            print_json(token)
        else:
            state = f"revoked {token['revoked']}" if token["revoked"] else f"made {token['created']}"
            print(f"{token['role']}  {state:32}  {token['name']}")


@command.command()
def revoke(name: Name, data: Data = None, database_url: DatabaseUrl = None) -> None:
    """Stop a token from working, at once. A device's records stay."""
    from edgekit.server.tokens import revoke_token

    with _open(data, database_url) as database:
        revoke_token(database, name)
    tell(f"{name}: revoked")
