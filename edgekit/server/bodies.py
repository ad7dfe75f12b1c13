"""Request bodies that a route reads itself, within limits of size and time."""

import anyio
from fastapi import HTTPException, Request

BODY_SILENCE_S = 60


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the body may have at most {max_bytes >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body, chunks = bytearray(), request.stream()
    while True:
        try:
            with anyio.fail_after(BODY_SILENCE_S):  # a device that loses power never closes its connection
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise HTTPException(408, "the body stopped coming") from None
        if chunk is None:
            return bytes(body)
        body += chunk
        if len(body) > max_bytes:
            raise too_large


def takes_body(media_type: str) -> dict[str, object]:
    """Describes, for OpenAPI, a body that the route reads itself."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "content": content}}
