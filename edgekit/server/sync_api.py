"""The routes that devices call."""

from collections.abc import Callable
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from edgekit.server import ingest
from edgekit.server.access import DeviceId, Server, TheServer
from edgekit.server.bodies import read_body, takes_body
from edgekit.sync import wire

WRITING_THREADS = 4
"""More would only wait for the database, and take the threads that searches need."""


class _Message(Response):
    media_type = wire.MEDIA_TYPE


router = APIRouter(tags=["devices"], default_response_class=_Message)


@router.post(wire.RESUME_PATH, openapi_extra=takes_body(wire.MEDIA_TYPE))
async def resume(request: Request, server: TheServer, device: DeviceId) -> Response:
    """Tells a device from where to go on."""
    return await _answer(request, server, device, wire.Resume, ingest.resume)


@router.post(wire.BATCH_PATH, openapi_extra=takes_body(wire.MEDIA_TYPE))
async def batch(request: Request, server: TheServer, device: DeviceId) -> Response:
    """Commits a device's records, with its heartbeat if one is due."""
    return await _answer(request, server, device, wire.Batch, ingest.take_batch)


async def _answer(
    request: Request, server: Server, device: int, kind: type[Any], handle: Callable[..., wire.Receipt]
) -> Response:
    body = await read_body(request, wire.MAX_BODY_BYTES)

    def work() -> bytes:
        return wire.pack(handle(server.database, device, wire.unpack(body, kind)))

    return _Message(await to_thread.run_sync(work, limiter=request.app.state.writing_threads))
