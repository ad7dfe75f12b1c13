"""Who may call what, and how often. Routers take these as dependencies."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from edgekit.server.catalogue import Catalogue
from edgekit.server.database import Database
from edgekit.server.fleet import Fleet
from edgekit.server.own_store import OwnStore
from edgekit.server.styles import StyleModels
from edgekit.server.tokens import Holder, holder_of
from edgekit.store.database import FILE_NAME

BURST_S = 10
"""A token may save up this many seconds' worth of requests."""


@dataclass
class Server:
    """What the requests of one process share."""

    folder: Path
    database: Database
    styles: StyleModels
    rates: dict[str, float]
    """Requests a second for each token, by role."""
    allowances: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._fleet = Fleet(self.database)

    def catalogue(self) -> Catalogue:
        """The fleet; but until it has a device, the store in the data folder, if there is one."""
        own = (self.folder / FILE_NAME).exists() and not self._fleet.has_devices()
        return OwnStore(self.folder) if own else self._fleet

    def spend(self, holder: Holder) -> None:
        """A token bucket. It runs on the event loop, and so needs no lock."""
        rate, now_s = self.rates[holder.role], time.monotonic()
        most = max(1.0, rate * BURST_S)
        left, then_s = self.allowances.get(holder.name, (most, now_s))
        left = min(most, left + (now_s - then_s) * rate)
        if left < 1:
            wait = {"Retry-After": str(math.ceil((1 - left) / rate))}
            raise HTTPException(429, f"a token may make {rate:g} requests a second", wait)
        self.allowances[holder.name] = left - 1, now_s


async def _server(request: Request) -> Server:
    return request.app.state.server


TheServer = Annotated[Server, Depends(_server)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _admit(server: Server, bearer: HTTPAuthorizationCredentials | None, role: str) -> Holder:
    holder = (
        await run_in_threadpool(holder_of, server.database, bearer.credentials.strip()) if bearer else None
    )
    if not holder:
        cause = "the token is unknown or revoked" if bearer else "send the header Authorization: Bearer TOKEN"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
    server.spend(holder)
    if holder.role != role:
        raise HTTPException(403, f"this needs a {role}'s token, not a {holder.role}'s")
    return holder


async def require_device(server: TheServer, bearer: _Bearer) -> int:
    """Gives the calling device's id."""
    device = (await _admit(server, bearer, "device")).device
    assert device is not None
    return device


async def device_name(server: TheServer, bearer: _Bearer) -> str:
    """As `require_device`, but gives the name."""
    return (await _admit(server, bearer, "device")).name


async def require_viewer(server: TheServer, bearer: _Bearer) -> None:
    await _admit(server, bearer, "viewer")


DeviceId = Annotated[int, Depends(require_device)]
