from typing import Annotated

import typer

from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json, progress, tell
from edgekit.commands._run_options import ConfigFile


def command(
    server: Annotated[str | None, typer.Option(metavar="URL", help="The server's address.")] = None,
    data: Data = None,
    config_file: ConfigFile = None,
    pictures: Annotated[
        bool | None, typer.Option("--pictures/--no-pictures", help="Also send crops and thumbnails.")
    ] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Trust this certificate authority alone.")
    ] = None,
    allow_http: Annotated[
        bool, typer.Option("--allow-http", help="Send the token unencrypted to another machine.")
    ] = False,
    patience_s: Annotated[
        float, typer.Option("--patience", min=0, metavar="SECONDS", help="How long to keep trying in vain.")
    ] = 20,
    as_json: Json = False,
) -> None:
    """Send the backlog to a server. The token comes from EDGEKIT_TOKEN or the configuration.

    Example: edgekit sync --server https://fleet.example.org:8750
    """
    from edgekit.config import load_config, with_settings
    from edgekit.records import printable
    from edgekit.sync.sender import Sender

    given = {"server": server, "pictures": pictures, "ca_file": ca_file, "allow_http": allow_http or None}
    config = with_settings(load_config(config_file), {"sync": given})
    with Sender(data or config.data, config.sync) as sender, progress("Records", sender.backlog()) as advance:
        sender.send_backlog(patience_s, advance)
    if as_json:
        print_json({"server": sender.link.server, "sent": sender.acknowledged, "refused": sender.refused})
    else:
        print(f"Sent {sender.acknowledged:,} records to {sender.link.server}")
    for record_id, reason in sender.refused.items():
        tell(printable(f"{record_id}: refused by the server, and kept here: {reason}"))
    if sender.refused:
        raise typer.Exit(1)
