"""The routes by which viewers compare styles."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi import Query as Parameter
from starlette.concurrency import run_in_threadpool

from edgekit.errors import InputError
from edgekit.records import CODE_BYTES
from edgekit.server.access import Server, TheServer, require_viewer
from edgekit.server.bodies import read_body, takes_body
from edgekit.server.catalogue import Catalogue, Query
from edgekit.server.database import Likeness
from edgekit.server.parameters import CursorText, Json, Limit, Wanted, read_cursor

MAX_RANK = 1000
"""How far a search by style can be paged."""
MAX_UPLOAD_BYTES = 64 << 20

router = APIRouter(prefix="/v1", tags=["viewers"], dependencies=[Depends(require_viewer)])

ColourWeight = Annotated[float, Parameter(description="0 ignores colour, and above 1 stresses it.")]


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
        return Json(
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
    [skip] = read_cursor(cursor, "([0-9]{1,3})") or [0]
    return _Ranking(server, query, limit, skip, colour_weight)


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
        return Json({"records": [], "model": None, "other_models": 0})
    [(model, count)] = models.most_common(1)
    entries = [entry for entry in newest if entry.record.code and entry.record.model == model]
    codes = np.frombuffer(b"".join(entry.record.code or b"" for entry in entries), np.uint8)
    colour_bytes = 0 if colour_weight == 1 else server.styles.colour_bytes(model or "")
    cells = lay_out(codes.reshape(-1, CODE_BYTES), byte_weights(colour_bytes, colour_weight)).tolist()
    placed = [entry.to_json() | {"cell": cell} for entry, cell in zip(entries, cells, strict=True)]
    return Json({"records": placed, "model": model, "other_models": models.total() - count})
