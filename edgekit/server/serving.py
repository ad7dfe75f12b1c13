"""Runs the application on a port."""

import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import uvicorn

from edgekit.errors import EdgekitError
from edgekit.server.access import Server
from edgekit.server.app import create_app

_KEEP_ALIVE_S = 75  # a little longer than a device keeps its connection
_LAST_REQUESTS_S = 10


class Listener:
    """Binds the port at once, so that `url` is known, also for port 0, before `run` answers on it."""

    def __init__(
        self, server: Server, host: str, port: int, tls_cert: Path | None = None, tls_key: Path | None = None
    ) -> None:
        if tls_key and not tls_cert:
            raise EdgekitError("--tls-key needs --tls-cert")
        self._server = server
        config = uvicorn.Config(
            create_app(server),
            http="h11",  # it limits the size of headers
            ws="none",
            lifespan="off",
            log_level="warning",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_LAST_REQUESTS_S,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )
        try:
            config.load()
        except OSError as error:
            cause = (
                "not a certificate and its key in PEM form"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise EdgekitError(f"{tls_cert}, {tls_key or 'with no key file'}: {cause}") from error
        self.uvicorn = uvicorn.Server(config)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=config.backlog)
        except OSError as error:
            raise EdgekitError(f"cannot listen on {host} port {port}: {error.strerror}") from error
        # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls_cert else 'http'}://{name}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Returns after SIGTERM or Ctrl-C."""
        threading.Thread(target=self._warm_up, name="edgekit-warm-up", daemon=True).start()
        self.uvicorn.run([self._socket])

    def _warm_up(self) -> None:
        with suppress(EdgekitError):  # the first search meets the same error, and reports it
            self._server.database.warm_up()
