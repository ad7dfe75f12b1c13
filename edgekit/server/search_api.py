"""The routes that viewers call."""

import itertools
import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi import Query as Parameter
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool

from edgekit.errors import InputError
from edgekit.records import CODE_BYTES, KINDS, Filter, parse_utc
from edgekit.server import exports
from edgekit.server.access import Server, TheServer, read_body, require_viewer, takes_body
from edgekit.server.catalogue import Catalogue, NotFoundError, Query
from edgekit.server.database import Likeness
from edgekit.server.timeline import timeline

MAX_PAGE_RECORDS = 1000
MAX_RANK = 1000
"""How far a search by style can be paged."""
MAX_UPLOAD_BYTES = 64 << 20


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


router = APIRouter(prefix="/v1", tags=["viewers"], dependencies=[Depends(require_viewer)])

Limit = Annotated[int, Parameter(ge=1, le=MAX_PAGE_RECORDS)]
CursorText = Annotated[str | None, Parameter(description="The `next` of the page before.")]
TimeText = Annotated[str | None, Parameter(description="ISO 8601, UTC by default, or an age such as 2h.")]
ColourWeight = Annotated[float, Parameter(description="0 ignores colour, and above 1 stresses it.")]


async def _query(
    kind: Annotated[
        list[str] | None, Parameter(description="caption, shot, picture, watched, outage")
    ] = None,
    device: str | None = None,
    source: Annotated[str | None, Parameter(max_length=4096)] = None,
    text: Annotated[
        str | None, Parameter(description='Words that must all occur; "a phrase"; begin*')
    ] = None,
    since: TimeText = None,
    until: TimeText = None,
    from_s: float | None = None,
    to_s: float | None = None,
) -> Query:
    wanted = Filter(
        kinds=tuple(dict.fromkeys(kind or KINDS)),
        source=source or None,
        text=text if text and text.strip() else None,
        since_utc_s=_time_s(since),
        until_utc_s=_time_s(until),
        from_s=from_s,
        to_s=to_s,
    )
    return Query(wanted, device or None)


def _time_s(text: str | None) -> float | None:
    # In a URL, the + of an offset that was not escaped arrives as a space.
    return parse_utc(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:\d\d)$", r"\1+\2", text)) if text else None


Wanted = Annotated[Query, Depends(_query)]


@dataclass
class _Ranking:
    """What the two searches by style share."""

    server: Server
    query: Query
    limit: int
    skip: int
    colour_weight: float

    def page(self, catalogue: Catalogue, code: bytes, model: str) -> Response:
        count = min(self.skip + self.limit, MAX_RANK)
        colour_bytes = 0 if self.colour_weight == 1 else self.server.styles.colour_bytes(model)
        likeness = Likeness(code, model, count, colour_bytes, self.colour_weight)
        entries = catalogue.nearest(likeness, self.query, self.skip)
        return _Json(
            {
                "records": [entry.to_json() for entry in entries],
                "next": str(count) if self.skip + len(entries) == count < MAX_RANK else None,
                "model": model,
                "other_models": sum(n for name, n in catalogue.coded_by_model().items() if name != model),
            }
        )


async def _ranking(
    server: TheServer,
    query: Wanted,
    limit: Limit = 10,
    cursor: CursorText = None,
    colour_weight: ColourWeight = 1,
) -> _Ranking:
    if cursor and not re.fullmatch("[0-9]{1,3}", cursor):
        raise InputError("the cursor is not one that this search gave")
    return _Ranking(server, query, limit, int(cursor or 0), colour_weight)


Ranking = Annotated[_Ranking, Depends(_ranking)]
ModelText = Annotated[
    str | None, Parameter(description="A style model's identity. By default, the one with the most codes.")
]


def _chosen_model(catalogue: Catalogue, given: str | None) -> str:
    counts = catalogue.coded_by_model()
    if not counts:
        raise InputError("there are no style codes to search yet")
    if given and given not in counts:
        raise InputError(f"no code comes from the model {given}; there are: {', '.join(counts)}")
    return given or max(counts, key=counts.__getitem__)


@router.get("/stats")
def stats(server: TheServer) -> Response:
    """How many captions, shots and pictures there are: in all, by kind and by style model."""
    catalogue = server.catalogue()
    kinds = Counter[str]()
    for _, kind, count in catalogue.tallies():
        kinds[kind] += count
    listed = {kind: kinds[kind] for kind in KINDS}
    return _Json(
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
    return _Json({"devices": [one.to_json() | {"records": records[one.name]} for one in catalogue.devices()]})


@router.get("/records")
def records(server: TheServer, query: Wanted, limit: Limit = 100, cursor: CursorText = None) -> Response:
    """Records by text, device, source, kind and time, newest first."""
    match = re.fullmatch("(-?[0-9]{1,15})_([0-9]{1,15})", cursor or "")
    if cursor and not match:
        raise InputError("the cursor is not one that this search gave")
    entries, after = server.catalogue().page(query, limit, (int(match[1]), int(match[2])) if match else None)
    return _Json(
        {"records": [entry.to_json() for entry in entries], "next": after and f"{after[0]}_{after[1]}"}
    )


@router.get("/records/{record_id}")
def record(server: TheServer, record_id: str, device: str | None = None) -> Response:
    return _Json(server.catalogue().find(record_id, device)[1].to_json())


@router.get("/records/{record_id}/picture", response_class=Response)
def picture(server: TheServer, record_id: str, device: str | None = None) -> Response:
    """The record's crop or thumbnail, as a JPEG."""
    catalogue = server.catalogue()
    if not (jpeg := catalogue.picture(catalogue.find(record_id, device)[0])):
        raise NotFoundError(f"{record_id}: has no picture here")
    return Response(jpeg, media_type="image/jpeg")


@router.get("/search")
def search_by_record(
    ranking: Ranking,
    like: Annotated[str, Parameter(description="A record's id, or a code as 96 hex digits.")],
    model: ModelText = None,
) -> Response:
    """The records nearest in style, best first."""
    catalogue, like = ranking.server.catalogue(), like.strip().lower()
    if re.fullmatch(f"[0-9a-f]{{{2 * CODE_BYTES}}}", like):
        return ranking.page(catalogue, bytes.fromhex(like), _chosen_model(catalogue, model))
    found = catalogue.find(like)[1].record
    if not found.code or not found.model:
        raise InputError(f"{like}: this {found.kind} record has no style code")
    return ranking.page(catalogue, found.code, found.model)


@router.post("/search", openapi_extra=takes_body("image/*"))
async def search_by_picture(
    request: Request,
    ranking: Ranking,
    model: ModelText = None,
    box: Annotated[
        str | None, Parameter(pattern=r"^[0-9]{1,6}(, ?[0-9]{1,6}){3}$", description="x,y,w,h")
    ] = None,
) -> Response:
    """The records nearest in style to the picture file that is the body, or to a box in it."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("send the picture itself as the body, as with curl --data-binary @picture.jpg")
    body = await read_body(request, MAX_UPLOAD_BYTES)

    def work() -> Response:
        catalogue = ranking.server.catalogue()
        identity = _chosen_model(catalogue, model)
        part: Any = tuple(map(int, box.split(","))) if box else None
        return ranking.page(catalogue, ranking.server.styles.encode(identity, body, part), identity)

    return await run_in_threadpool(work)


@router.get("/timeline")
def lanes(server: TheServer, query: Wanted) -> Response:
    """For each source: watched spans, outages and captions. By default, of the last day."""
    until_s = time.time() if query.wanted.until_utc_s is None else query.wanted.until_utc_s
    since_s = until_s - 86400 if query.wanted.since_utc_s is None else query.wanted.since_utc_s
    if since_s >= until_s:
        raise InputError("since must come before until")
    return _Json(timeline(server.catalogue(), query, since_s, until_s))


@router.get("/map")
def style_map(
    server: TheServer, query: Wanted, limit: Limit = 200, colour_weight: ColourWeight = 1
) -> Response:
    """The newest records, each with a `cell` (column, row) on a grid where like styles lie together."""
    import numpy as np

    from edgekit.style.colour import byte_weights
    from edgekit.style.layout import lay_out

    newest = server.catalogue().page(query, limit)[0]
    models = Counter(entry.record.model for entry in newest if entry.record.code)
    if not models:
        return _Json({"records": [], "model": None, "other_models": 0})
    [(model, count)] = models.most_common(1)
    entries = [entry for entry in newest if entry.record.code and entry.record.model == model]
    codes = np.frombuffer(b"".join(entry.record.code or b"" for entry in entries), np.uint8)
    colour_bytes = 0 if colour_weight == 1 else server.styles.colour_bytes(model or "")
    cells = lay_out(codes.reshape(-1, CODE_BYTES), byte_weights(colour_bytes, colour_weight)).tolist()
    placed = [entry.to_json() | {"cell": cell} for entry, cell in zip(entries, cells, strict=True)]
    return _Json({"records": placed, "model": model, "other_models": models.total() - count})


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
