import re
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._filters import From, Kinds, Since, Source, Text, To, Until, make_filter
from edgekit.commands._options import Backend, BackendName, Data, Json, Threads
from edgekit.commands._output import print_json, tell
from edgekit.commands._style import ColourWeight, tell_of_other_models
from edgekit.errors import InputError

MAX_HITS = 100_000


class Likeness(str, Enum):
    style = "style"
    shape = "shape"


def _parse_box(text: str) -> tuple[int, int, int, int]:
    """As typed, or as copied from JSON."""
    numbers = re.split(r"\s*,\s*|\s+", text.strip("[]() "))
    if len(numbers) != 4 or not all(re.fullmatch("[0-9]{1,9}", number) for number in numbers):
        raise InputError(f"{text!r} is not a box; write X,Y,WIDTH,HEIGHT in whole pixels")
    x, y, width, height = map(int, numbers)
    return x, y, width, height


def command(
    like: Annotated[
        str | None, typer.Option(metavar="PICTURE|ID", help="Find what resembles this picture or record.")
    ] = None,
    by: Annotated[
        Likeness, typer.Option(help="What --like compares: style codes, or the shapes of lines (HBOP).")
    ] = Likeness.style,
    text: Text = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Use only this part of the picture.")
    ] = None,
    colour_weight: ColourWeight = 1.0,
    limit: Annotated[int, typer.Option(min=1, max=MAX_HITS, metavar="N", help="Print this many.")] = 10,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a contact sheet: a picture or .html.")
    ] = None,
    data: Data = None,
    kinds: Kinds = None,
    source: Source = None,
    since: Since = None,
    until: Until = None,
    from_s: From = None,
    to_s: To = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Find stored records by their style, their words, or both. The best come first.

    Example: edgekit search --like drawing.png --colour-weight 0 --sheet hits.jpg
    """
    from edgekit.records import Record
    from edgekit.store import Store

    if like is None and text is None:
        raise InputError("give --like PICTURE|ID, --text WORDS, or both")
    if like is None and (box or colour_weight != 1 or by is Likeness.shape):
        raise InputError("--by, --box and --colour-weight go with --like")
    if by is Likeness.shape and colour_weight != 1:
        raise InputError("shapes have no colour; leave out --colour-weight")
    region = None if box is None else _parse_box(box)
    wanted = make_filter(kinds, source, since, until, from_s, to_s, text)
    with Store(data) as store:
        hits: list[tuple[Record, float | None]]
        if like is None:
            hits = [(record, None) for record in store.search_text(wanted, limit + 1)]
            if len(hits) > limit:
                tell(f"more records match than these {limit:,}; raise --limit")
                hits.pop()
        elif by is Likeness.shape:
            from edgekit.lines.search import nearest_shapes

            hits = list(nearest_shapes(store, like, wanted, limit, box=region, backend=backend.value))
        else:
            from edgekit.style.search import StyleSearch, query_code

            code = query_code(store, like, region, backend=backend.value, threads=threads or 1)
            search = StyleSearch(store, wanted)
            hits = list(search.nearest(code, limit, colour_weight=colour_weight))
            tell_of_other_models(search.other_models)
        if sheet:
            from edgekit.style.sheets import write_contact_sheet

            labels = [f"{n}" + ("" if far is None else f": {far:.0f}") for n, (_, far) in enumerate(hits, 1)]
            write_contact_sheet(
                sheet, store, [(hit[0], label) for hit, label in zip(hits, labels, strict=True)]
            )
    if not hits:
        tell("no records match")
    for record, distance in hits:
        if as_json:
            print_json(record.to_json() | ({} if distance is None else {"distance": distance}))
        else:
            print(("" if distance is None else f"{distance:6.1f}  ") + record.to_line())
