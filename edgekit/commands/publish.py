from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._database import DatabaseUrl
from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json, tell
from edgekit.errors import InputError


def command(
    bundle: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A bundle. Without one, show how things stand.")
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option("--device", metavar="NAME", help="Only for this device. Repeats. [default: all]"),
    ] = None,
    withdraw: Annotated[str | None, typer.Option(metavar="RELEASE", help="Stop offering this one.")] = None,
    data: Data = None,
    database_url: DatabaseUrl = None,
    as_json: Json = False,
) -> None:
    """On the server: offer a bundle to devices, which install it within about half an hour.

    Example: edgekit publish pi5.bundle --device lobby-1
    """
    import msgspec

    from edgekit.device.published import Shelf
    from edgekit.records import printable
    from edgekit.server.database import open_database
    from edgekit.server.tokens import list_tokens
    from edgekit.store import data_folder

    folder = data_folder(data)
    with open_database(folder, database_url, create=False) as database:
        known = [token["name"] for token in list_tokens(database) if token["role"] == "device"]
    if devices and not bundle:
        raise typer.BadParameter("it needs a FILE", param_hint="--device")
    if unknown := [name for name in devices or () if name not in known]:
        raise InputError(f"{unknown[0]}: no such device; `edgekit token list` shows them")
    shelf = Shelf(folder)
    if withdraw:
        shelf.withdraw(withdraw)
    if bundle:
        shelf.publish(bundle, devices or ())
    if not (entries := shelf.entries()):
        tell("No bundle is published.")
    for entry in entries:
        if as_json:
            print_json({**msgspec.to_builtins(entry.offer), "board": entry.board, "devices": entry.devices})
        else:
            print(f"{entry.offer.release} ({entry.board}) is offered to {', '.join(entry.devices) or 'all'}")
    for report in shelf.reports():
        if as_json:
            print_json(msgspec.to_builtins(report))
        else:
            problem = f"; {report.problem}" if report.problem else ""
            print(printable(f"{report.device} ({report.board}) runs {report.running}{problem}"))
