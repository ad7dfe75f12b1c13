from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._database import DatabaseUrl
from edgekit.commands._options import Data
from edgekit.commands._output import tell


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8750,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 admits other machines.")
    ] = "127.0.0.1",
    data: Data = None,
    database_url: DatabaseUrl = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    style_models: Annotated[
        list[str] | None,
        typer.Option("--style-model", metavar="FILE", help="Your devices' own style model. Repeatable."),
    ] = None,
    device_rate: Annotated[
        float, typer.Option(min=0.01, metavar="N", help="Requests a second for each device.")
    ] = 20,
    viewer_rate: Annotated[
        float, typer.Option(min=0.01, metavar="N", help="Requests a second for each viewer.")
    ] = 500,
) -> None:
    """Run the server and its web page. On a device, it shows the device's own store.

    Example: edgekit serve --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem
    """
    import signal
    import sys

    from edgekit.errors import MissingExtraError
    from edgekit.hosts import is_loopback
    from edgekit.server.database import open_database
    from edgekit.server.own_store import OwnStore
    from edgekit.server.styles import StyleModels
    from edgekit.server.tokens import list_tokens
    from edgekit.store import data_folder

    try:
        from edgekit.server.access import Server
        from edgekit.server.serving import Listener
    except ImportError as error:
        raise MissingExtraError("the server", "server") from error

    # uvicorn raises the signal again once it has stopped, which by default would skip closing the database.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    folder = data_folder(data)
    with open_database(folder, database_url) as database:
        styles = StyleModels(folder, style_models or ())
        server = Server(folder, database, styles, {"device": device_rate, "viewer": viewer_rate})
        listener = Listener(server, host, port, tls_cert, tls_key)
        shown = f"the store in {folder}" if isinstance(server.catalogue(), OwnStore) else database.name
        tell(f"Serving {shown} at {listener.url}")
        if not any(token["role"] == "viewer" and not token["revoked"] for token in list_tokens(database)):
            same = ", with the same --database" if database_url else ", with the same --data" if data else ""
            tell(f"To sign in, make a token with `edgekit token add NAME --role viewer`{same}")
        if not tls_cert and not is_loopback(host):
            tell("Without --tls-cert or a TLS proxy in front, tokens cross the network unencrypted")
        listener.run()
