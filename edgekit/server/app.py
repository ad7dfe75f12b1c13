"""Puts the routes and the web page together as one ASGI application."""

import logging
import time
from pathlib import Path

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import edgekit
from edgekit.errors import EdgekitError
from edgekit.server import monitoring, records_api, style_api, sync_api, updates_api
from edgekit.server.access import Server
from edgekit.server.catalogue import NotFoundError
from edgekit.server.database import DatabaseError
from edgekit.server.ingest import StaleBatchError, TooManyRefusalsError
from edgekit.store import StoreError
from edgekit.sync.wire import NewerFormatError, TooLargeError

ROUTERS = (sync_api.router, records_api.router, style_api.router, monitoring.router, updates_api.router)
_WEB = Path(__file__).parent / "web"
_STATUSES = {
    NotFoundError: 404,
    StaleBatchError: 409,
    TooLargeError: 413,
    NewerFormatError: 415,
    TooManyRefusalsError: 422,
    DatabaseError: 503,
    StoreError: 503,
}
_POLICY = (
    "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]

log = logging.getLogger("edgekit.server")


def create_app(server: Server) -> FastAPI:
    # FastAPI's pages of documentation load their scripts from elsewhere. /openapi.json stays.
    app = FastAPI(title="edgekit", version=edgekit.__version__, docs_url=None, redoc_url=None)
    app.state.server = server
    app.state.metrics = monitoring.Metrics(server)
    app.state.writing_threads = CapacityLimiter(sync_api.WRITING_THREADS)
    for router in ROUTERS:
        app.include_router(router)
    app.add_api_route("/", lambda: FileResponse(_WEB / "index.html"), include_in_schema=False)
    app.mount("/web", StaticFiles(directory=_WEB))
    for error in (EdgekitError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error, _explain)
    app.add_middleware(_Envelope, metrics=app.state.metrics)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    """Every failure is `{"detail": "one line"}`."""
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    detail = str(error)
    if isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    elif status == 503:
        log.error("%s", error)  # it names paths and hosts, and the caller may have no token
        detail = "the server's database is failing; its log has the cause"
    return JSONResponse({"detail": detail}, status)


class _Envelope:
    """Adds our headers to every answer, and times it."""

    def __init__(self, app: ASGIApp, metrics: monitoring.Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_s, status = time.perf_counter(), 500

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.request_seconds.labels(route, status).observe(time.perf_counter() - start_s)
