"""The records of one picture file."""

import re
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from edgekit import pictures
from edgekit.boxes import scale_box
from edgekit.pipeline.marks import Marks
from edgekit.pipeline.models import Fields, Models
from edgekit.reading.reader import SourceReader
from edgekit.sources.frames import rectified
from edgekit.store import Watch
from edgekit.tracking.captions import MAX_TRACKS

LEGIBLE_PX = 1280
"""A JPEG may be decoded at reduced size down to this, without harm to its captions."""
# Matroska, MP4 (whose kin AVIF and HEIC are pictures), AVI, MPEG-PS, FLV, ASF and MPEG-TS.
_VIDEO_START = re.compile(
    rb"\x1aE\xdf\xa3|....ftyp(?!avi|hei|hev|mif|msf)|RIFF....AVI |\0\0\x01\xba|FLV\x01|0&\xb2u"
    rb"|(?!GIF8)(?:G.{187}){3}",
    re.DOTALL,
)


class Still(NamedTuple):
    picture: Fields
    captions: list[Fields]

    def store(self, watch: Watch) -> None:
        watch.add("picture", **self.picture)
        for caption in self.captions:
            watch.add("caption", end_s=0.0, **caption)
        watch.finish(complete=True)


def is_picture(path: str) -> bool:
    """Goes by the content, since endings are often wrong, and by the ending where the content is no help."""
    ending = Path(path).suffix.lower()
    if ending in (".mjpeg", ".mjpg"):  # these videos begin with a whole JPEG
        return False
    try:
        with Path(path).open("rb") as file:
            if _VIDEO_START.match(file.read(1024)):
                return False
            if ending in pictures.ENDINGS:
                return True
            Image.open(file, formats=pictures.FORMATS)
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, SyntaxError):
        return ending in pictures.ENDINGS
    return True


def describe_still(path: str, models: Models, marks: Marks | None) -> Still:
    corners = models.corners
    # Decoded as `edgekit style` does it, so that both give one code.
    picture = pictures.read_picture(path, enough_px=None if corners else models.encoder.enough_px)
    if corners:
        pixels = rectified(picture.pixels, corners)
        picture = pictures.Picture(pixels, pixels.shape[1], pixels.shape[0])
    if max(picture.pixels.shape) < min(LEGIBLE_PX, max(picture.width, picture.height)):
        image = pictures.read_picture(path, enough_px=LEGIBLE_PX).pixels
    else:
        image = picture.pixels
    size = image.shape[1], image.shape[0]
    factors = picture.width / size[0], picture.height / size[1]
    found = models.detector.detect(image) if models.detector else []
    found = [caption for caption in found if models.regions.admit(caption.box, size)][:MAX_TRACKS]
    reader = models.reader and SourceReader(models.reader)
    captions = [
        {
            "box": scale_box(caption.box, *factors),
            "score": caption.score,
            **models.describe_caption(image, caption.box),
            **(reader.read(image, caption.box).fields if reader else {}),
        }
        for caption in found
    ]
    if marks:
        marks.save(Path(path).stem, image, [caption.box for caption in found])
    fields = models.describe_view(picture.pixels) | models.describe_lines(image)
    if models.lines and not corners:  # decoded as `edgekit lines` does it
        image = pictures.read_picture(path, enough_px=models.lines.design.page_px, grey=True).pixels
    return Still(fields | models.find_objects(image, (picture.width, picture.height)), captions)
