from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._filters import From, Kinds, Since, Source, Text, To, Until, make_filter
from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json, tell
from edgekit.commands._style import ColourWeight, tell_of_other_models


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A picture, or an .html page.")
    ],
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="Of more records, show an even sample.")
    ] = 1000,
    colour_weight: ColourWeight = 1.0,
    data: Data = None,
    kinds: Kinds = None,
    source: Source = None,
    since: Since = None,
    until: Until = None,
    from_s: From = None,
    to_s: To = None,
    text: Text = None,
    as_json: Json = False,
) -> None:
    """Lay the stored pictures out by style, with like beside like.

    Example: edgekit map -o styles.jpg --kind picture
    """
    from edgekit.store import Store
    from edgekit.style.mapping import write_map

    wanted = make_filter(kinds, source, since, until, from_s, to_s, text)
    with Store(data) as store:
        made = write_map(output, store, wanted, limit=limit, colour_weight=colour_weight)
    tell_of_other_models(made.other_models)
    tell(f"{output}: {len(made.tiles):,} of {made.matching:,} records")
    for tile in made.tiles if as_json else []:
        print_json(tile.record.to_json() | {"cell": [tile.column, tile.row]})
