"""Records as files for other programs."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from edgekit.server.catalogue import Entry

CSV_COLUMNS = (
    *("device", "id", "kind", "source", "utc", "utc_trusted", "start_s", "end_s", "text", "role"),
    *("x", "y", "width", "height", "score", "objects", "model", "code", "hbop"),
)


def json_lines(pages: Iterable[list[Entry]]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder()
    for page in pages:
        lines = encoder.encode_lines([entry.to_json() for entry in page])
        # Some readers split lines at these too.
        for separator in "\x85\u2028\u2029":
            lines = lines.replace(separator.encode(), b"\\u%04x" % ord(separator))
        yield lines


def csv_lines(pages: Iterable[list[Entry]]) -> Iterator[bytes]:
    yield (",".join(CSV_COLUMNS) + "\r\n").encode("utf-8-sig")  # without the mark, Excel garbles UTF-8
    for page in pages:
        lines = io.StringIO()
        csv.writer(lines).writerows(map(_cells, page))
        yield lines.getvalue().encode()


def _cells(entry: Entry) -> list[Any]:
    fields = entry.to_json()
    fields.update(zip(("x", "y", "width", "height"), fields["box"] or [None] * 4, strict=True))
    fields["objects"] = ", ".join(found["label"] for found in fields["objects"] or ())
    return [_inert(fields[name]) for name in CSV_COLUMNS]


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{value}" if formula else value
