"""The server's routes for published bundles."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse

from edgekit.device.archive import NAME_PATTERN
from edgekit.device.published import MAX_PROBLEM_CHARACTERS, UPDATES_PATH, Report, Shelf
from edgekit.server.access import TheServer, device_name

router = APIRouter(prefix=UPDATES_PATH, tags=["devices"])
_Device = Annotated[str, Depends(device_name)]
_Name = Annotated[str, Path(pattern=f"^{NAME_PATTERN}$")]


@router.get("/{board}")
def offer(
    server: TheServer,
    device: _Device,
    board: _Name,
    running: Annotated[str, Query(max_length=100)] = "",
    problem: Annotated[str, Query(max_length=MAX_PROBLEM_CHARACTERS)] = "",
) -> Response:
    """Notes which release the device runs, and names the newest published for it, or null."""
    shelf = Shelf(server.folder)
    shelf.note(Report(device, board, running, problem))
    return Response(msgspec.json.encode(shelf.offer_for(board, device)), media_type="application/json")


@router.get("/{board}/{release}")
def download(server: TheServer, device: _Device, board: _Name, release: _Name) -> FileResponse:
    """The bundle that the device was offered. It honours `Range`."""
    shelf = Shelf(server.folder)
    offered = shelf.offer_for(board, device)
    if not offered or offered.release != release:
        raise HTTPException(410, f"{release} is not published for this device")
    return FileResponse(shelf.path_of(offered), media_type="application/octet-stream")
