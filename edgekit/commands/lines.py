from collections.abc import Callable
from typing import Annotated

import typer

from edgekit.commands._batch import Fields, claim_marked_path, describe_pictures
from edgekit.commands._options import Backend, BackendName, Draw, Json, ModelName, Paths, Threads


def command(
    paths: Paths,
    model: ModelName,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's.")] = None,
    page_px: Annotated[
        int | None, typer.Option(metavar="PX", help="The long side to search at. Raise it for small objects.")
    ] = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    draw: Draw = None,
    as_json: Json = False,
) -> None:
    """Find symbols or shapes in line art. The shipped models are circles and diagrams.

    Example: edgekit lines scans/ --model diagrams --draw marked/
    """
    import cv2

    from edgekit.boxes import draw_boxes, scale_box
    from edgekit.lines.design import MAX_PAGE_PX
    from edgekit.lines.detector import LineDetector
    from edgekit.lines.ink import resize
    from edgekit.pictures import read_picture, write_picture
    from edgekit.records import printable

    def make_worker() -> Callable[[str], Fields]:
        detector = LineDetector(model, backend=backend.value, threads=1, page_px=page_px)

        def find(path: str) -> Fields:
            picture = read_picture(path, enough_px=detector.design.page_px, grey=True)
            grey, original = picture.pixels, (picture.width, picture.height)
            objects = detector.detect(grey, threshold=threshold, original=original)
            if draw:
                scale = min(max(grey.shape), MAX_PAGE_PX) / max(original)
                canvas = cv2.cvtColor(
                    resize(grey, scale_box((0, 0, *original), scale, scale)[2:]), cv2.COLOR_GRAY2BGR
                )
                marks = [(scale_box(o.box, scale, scale), f"{o.label} {o.score:.2f}") for o in objects]
                write_picture(claim_marked_path(draw, path), draw_boxes(canvas, marks, (0, 0, 230)))
            return {"objects": [{"label": o.label, "box": o.box, "score": o.score} for o in objects]}

        return find

    def as_text(fields: Fields) -> str:
        found = [f"{o['label']} {list(o['box'])} {o['score']:.2f}" for o in fields["objects"]]
        return printable(", ".join(found)) or "nothing found"

    describe_pictures(paths, make_worker, threads=threads, as_json=as_json, as_text=as_text)
