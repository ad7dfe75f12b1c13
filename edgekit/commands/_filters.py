"""Options that choose records, shared by the commands that read a store."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from edgekit.records import Filter

Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="caption, shot, picture, watched or outage. Repeatable."),
]
Source = Annotated[
    str | None, typer.Option("--source", metavar="NAME", help="A source, a file's name or a folder.")
]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="TIME", help="An ISO 8601 time (UTC by default), or an age such as 2h."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="As --since.")]
From = Annotated[float | None, typer.Option("--from", metavar="SECONDS", help="From here in a video.")]
To = Annotated[float | None, typer.Option("--to", metavar="SECONDS", help="Up to here in a video.")]
Text = Annotated[str | None, typer.Option("--text", metavar="WORDS", help="Words that must all occur.")]


def make_filter(
    kinds: list[str] | None,
    source: str | None,
    since: str | None,
    until: str | None,
    from_s: float | None = None,
    to_s: float | None = None,
    text: str | None = None,
) -> "Filter":
    from edgekit.records import KINDS, Filter, parse_utc

    return Filter(
        kinds=tuple(kinds or KINDS),
        source=source,
        since_utc_s=None if since is None else parse_utc(since),
        until_utc_s=None if until is None else parse_utc(until),
        from_s=from_s,
        to_s=to_s,
        text=text,
    )
