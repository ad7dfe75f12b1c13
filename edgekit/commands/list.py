import json
from itertools import islice
from typing import Annotated

import typer

from edgekit.commands._filters import From, Kinds, Since, Source, Text, To, Until, make_filter
from edgekit.commands._options import Data, Json


def command(
    data: Data = None,
    kinds: Kinds = None,
    source: Source = None,
    since: Since = None,
    until: Until = None,
    from_s: From = None,
    to_s: To = None,
    text: Text = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print at most this many.")] = None,
    newest: Annotated[bool, typer.Option("--newest", help="Print the newest first.")] = False,
    as_json: Json = False,
) -> None:
    """Print the stored records, oldest first.

    Example: edgekit list --kind caption --since 2h --json
    """
    from edgekit.store import Store

    wanted = make_filter(kinds, source, since, until, from_s, to_s, text)
    with Store(data) as store:
        records = store.records(wanted, limit=limit, newest_first=newest)
        lines = (json.dumps(record.to_json()) if as_json else record.to_line() for record in records)
        # On a terminal, or with unbuffered output, a write for each line would double the time.
        while some := list(islice(lines, 500)):
            print("\n".join(some))
