"""What the viewers' routes share: filters, pages and the form of an answer."""

import re
from typing import Annotated, Any

import msgspec
from fastapi import Depends
from fastapi import Query as Parameter
from fastapi.responses import JSONResponse

from edgekit.errors import InputError
from edgekit.records import KINDS, Filter, parse_utc
from edgekit.server.catalogue import Query

MAX_PAGE_RECORDS = 1000


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


Limit = Annotated[int, Parameter(ge=1, le=MAX_PAGE_RECORDS)]
CursorText = Annotated[str | None, Parameter(description="The `next` of the page before.")]
TimeText = Annotated[str | None, Parameter(description="ISO 8601, UTC by default, or an age such as 2h.")]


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


def read_cursor(cursor: str | None, pattern: str) -> list[int]:
    """The numbers that are the pattern's groups. Empty for the first page."""
    if not cursor:
        return []
    if not (match := re.fullmatch(pattern, cursor)):
        raise InputError("the cursor is not one that this search gave")
    return [int(group) for group in match.groups()]
