from collections.abc import Callable

from edgekit.commands._batch import Fields, claim_marked_path, describe_pictures
from edgekit.commands._options import Backend, BackendName, Draw, Json, ModelName, Paths, Threads

# Twice the working size, so that a reduced JPEG decode costs the detector nothing.
_ENOUGH_PX = 1280


def command(
    paths: Paths,
    model: ModelName = "default",
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    draw: Draw = None,
    as_json: Json = False,
) -> None:
    """Find the overlaid text lines in pictures.

    Example: edgekit captions frames/ --draw marked/
    """
    from edgekit.boxes import draw_boxes, scale_box
    from edgekit.captions.detector import CaptionDetector
    from edgekit.pictures import read_picture, write_picture

    def make_worker() -> Callable[[str], Fields]:
        detector = CaptionDetector(model, backend=backend.value, threads=1)

        def find(path: str) -> Fields:
            picture = read_picture(path, enough_px=_ENOUGH_PX)
            captions = detector.detect(picture.pixels)
            if draw:
                marks = [(caption.box, f"{caption.score:.2f}") for caption in captions]
                write_picture(claim_marked_path(draw, path), draw_boxes(picture.pixels, marks))
            factors = picture.width / picture.pixels.shape[1], picture.height / picture.pixels.shape[0]
            return {"captions": [{"box": scale_box(c.box, *factors), "score": c.score} for c in captions]}

        return find

    def as_text(fields: Fields) -> str:
        found = [f"{list(caption['box'])} {caption['score']:.2f}" for caption in fields["captions"]]
        return ", ".join(found) or "no captions"

    describe_pictures(paths, make_worker, threads=threads, as_json=as_json, as_text=as_text)
