"""The routes by which viewers count, list and export records."""

import itertools
import time
from collections import Counter
from typing import Literal

from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse

from edgekit.errors import InputError
from edgekit.records import KINDS
from edgekit.server import exports
from edgekit.server.access import TheServer, require_viewer
from edgekit.server.catalogue import NotFoundError
from edgekit.server.parameters import CursorText, Json, Limit, Wanted, read_cursor
from edgekit.server.timeline import timeline

router = APIRouter(prefix="/v1", tags=["viewers"], dependencies=[Depends(require_viewer)])


@router.get("/stats")
def stats(server: TheServer) -> Response:
    """How many captions, shots and pictures there are: in all, by kind and by style model."""
    catalogue = server.catalogue()
    kinds = catalogue.counts_by_kind()
    listed = {kind: kinds[kind] for kind in KINDS}
    return Json(
        {
            "records": sum(listed.values()),
            "kinds": listed,
            "spans": kinds.total() - sum(listed.values()),
            "models": catalogue.coded_by_model(),
            "devices": len(catalogue.devices()),
        }
    )


@router.get("/devices")
def devices(server: TheServer) -> Response:
    """Each device, with its latest heartbeat."""
    catalogue = server.catalogue()
    records = Counter[str]()
    for device, kind, count in catalogue.tallies():
        records[device] += count * (kind in KINDS)
    return Json({"devices": [one.to_json() | {"records": records[one.name]} for one in catalogue.devices()]})


@router.get("/records")
def records(server: TheServer, query: Wanted, limit: Limit = 100, cursor: CursorText = None) -> Response:
    """Records by text, device, source, kind and time, newest first."""
    place = read_cursor(cursor, "(-?[0-9]{1,15})_([0-9]{1,15})")
    entries, after = server.catalogue().page(query, limit, (place[0], place[1]) if place else None)
    return Json(
        {"records": [entry.to_json() for entry in entries], "next": after and f"{after[0]}_{after[1]}"}
    )


@router.get("/records/{record_id}")
def record(server: TheServer, record_id: str, device: str | None = None) -> Response:
    return Json(server.catalogue().find(record_id, device)[1].to_json())


@router.get("/records/{record_id}/picture", response_class=Response)
def picture(server: TheServer, record_id: str, device: str | None = None) -> Response:
    """The record's crop or thumbnail, as a JPEG."""
    catalogue = server.catalogue()
    if not (jpeg := catalogue.picture(catalogue.find(record_id, device)[0])):
        raise NotFoundError(f"{record_id}: has no picture here")
    return Response(jpeg, media_type="image/jpeg")


@router.get("/timeline")
def lanes(server: TheServer, query: Wanted) -> Response:
    """For each source: watched spans, outages and captions. By default, of the last day."""
    until_s = time.time() if query.wanted.until_utc_s is None else query.wanted.until_utc_s
    since_s = until_s - 86400 if query.wanted.since_utc_s is None else query.wanted.since_utc_s
    if since_s >= until_s:
        raise InputError("since must come before until")
    return Json(timeline(server.catalogue(), query, since_s, until_s))


@router.get("/export", response_class=StreamingResponse)
def export(server: TheServer, query: Wanted, format: Literal["jsonl", "csv"] = "jsonl") -> Response:
    """Every record that matches, newest first."""
    rest = server.catalogue().every(query)
    pages = itertools.chain([next(rest, [])], rest)  # a bad query must fail before the answer begins
    return StreamingResponse(
        exports.csv_lines(pages) if format == "csv" else exports.json_lines(pages),
        media_type="text/csv; charset=utf-8" if format == "csv" else "application/x-ndjson",
        headers={"Content-Disposition": f'attachment; filename="edgekit.{format}"'},
    )
