"""The loop behind every command that takes `PATH...`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from edgekit.commands._output import print_json, progress, tell
from edgekit.errors import InputError

Fields = dict[str, Any]


def describe_pictures(
    paths: list[str],
    make_worker: Callable[[], Callable[[str], Fields]],
    *,
    threads: int | None,
    as_json: bool,
    as_text: Callable[[Fields], str],
) -> None:
    """Prints a worker's fields for each picture. Bad files are named, and make the exit status 1."""
    from edgekit.parallel import map_in_order
    from edgekit.pictures import find_pictures
    from edgekit.records import printable

    files: list[str] = []
    failed = False
    for path in paths:
        count = len(files)
        files.extend(find_pictures(path))
        if len(files) == count:
            tell(f"{path}: no pictures in this folder")
    with progress("Pictures", len(files)) as advance:
        for done, (path, fields) in enumerate(map_in_order(make_worker, files, threads), 1):
            if isinstance(fields, InputError):
                tell(printable(str(fields)))
                failed = True
            elif as_json:
                print_json({"path": path, **fields})
            else:
                print(printable(f"{path}: {as_text(fields)}"))
            advance(done)
    if failed:
        raise typer.Exit(1)


def claim_marked_path(folder: Path, path: str) -> Path:
    """Creates an empty file in `folder` for a picture's marked copy, under a name that nothing has yet."""
    from edgekit.pictures import claim_jpeg_path

    return claim_jpeg_path(folder, Path(path).stem)
