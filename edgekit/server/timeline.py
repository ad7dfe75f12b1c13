"""A timeline: for each source, when it was watched, when it was lost, and when captions showed."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from edgekit.records import SPAN_KINDS, Record
from edgekit.server.catalogue import Catalogue, Query

MAX_LANES = 40
MAX_SPANS = 5000
_STEPS = 400


def timeline(catalogue: Catalogue, query: Query, since_s: float, until_s: float) -> dict[str, Any]:
    """A live source's lane is in Unix time. A video that was run in the window has its own seconds."""
    window = replace(query.wanted, since_utc_s=since_s, until_utc_s=until_s)
    entries, more = catalogue.page(
        Query(replace(window, kinds=SPAN_KINDS, text=None), query.device), MAX_SPANS
    )
    spans: dict[tuple[bool, str, str], list[Record]] = defaultdict(list)
    for device, record, *_ in entries:
        spans[record.monotonic_s is None, device, record.source].append(record)
    lanes = []
    # Live sources keep their lanes before files do, and recent ones before older ones.
    kept = sorted(spans, key=lambda key: key[0])[:MAX_LANES]
    for key in sorted(kept):
        is_file, device, source = key
        start_s, end_s = (
            (0.0, max(span.end_s or 0.0 for span in spans[key])) if is_file else (since_s, until_s)
        )
        captions = replace(
            query.wanted if is_file else window, kinds=("caption",), source=source, exact_source=True
        )
        lanes.append(
            {
                "device": device,
                "source": source,
                "live": not is_file,
                "start_s": start_s,
                "end_s": end_s,
                "spans": [_span(span) for span in reversed(spans[key])],
                "captions": _captions(catalogue, Query(captions, device), is_file, end_s - start_s),
            }
        )
    return {"lanes": lanes, "truncated": bool(more) or len(spans) > MAX_LANES}


def _span(span: Record) -> dict[str, Any]:
    start_s = span.start_s if span.monotonic_s is None else span.utc_s
    end_s = None if span.end_s is None else round(start_s + span.end_s - span.start_s, 3)
    return {"kind": span.kind, "start_s": start_s, "end_s": end_s, "cause": span.text}


def _captions(catalogue: Catalogue, query: Query, is_file: bool, length_s: float) -> list[dict[str, Any]]:
    """Captions that begin close together become one mark."""
    start = "start_ms" if is_file else "utc_ms"
    step_ms = max(1, round(length_s * 1000 / _STEPS))
    end = f"{start} + coalesce(end_ms - start_ms, 0)"
    columns = f"{start} / {step_ms}, min({start}), max({end}), count(*), min(text)"
    return [
        {"start_s": start_ms / 1000, "end_s": end_ms / 1000, "count": count, "text": text}
        for _, start_ms, end_ms, count, text in sorted(
            catalogue.grouped(columns, query), key=lambda row: row[1]
        )
    ]
