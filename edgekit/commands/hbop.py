from collections.abc import Callable
from typing import Annotated

import typer

from edgekit.commands._batch import Fields, describe_pictures
from edgekit.commands._options import Backend, BackendName, Json, ModelName, Paths, Threads


def command(
    paths: Paths,
    cells: Annotated[int, typer.Option(metavar="N", help="Cells each way; each gives 8 values.")] = 5,
    size: Annotated[int, typer.Option(metavar="PX", help="The square that a picture is scaled to.")] = 150,
    model: ModelName = "default",
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Print each picture's HBOP: the directions of its lines, cell by cell.

    Example: edgekit hbop drawings/ --json
    """
    from edgekit.lines.hbop import HbopExtractor

    def make_worker() -> Callable[[str], Fields]:
        extractor = HbopExtractor(model, cells=cells, size_px=size, backend=backend.value)
        return lambda path: {"hbop": extractor.describe_file(path).astype(float).round(6).tolist()}

    def as_text(fields: Fields) -> str:
        return " ".join(f"{value:.3g}" for value in fields["hbop"])

    describe_pictures(paths, make_worker, threads=threads, as_json=as_json, as_text=as_text)
