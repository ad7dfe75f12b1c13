"""Reads what caption training and scoring take: labelled frames, backgrounds, drawings and fonts."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edgekit.errors import InputError
from edgekit.pictures import find_pictures, read_picture
from edgekit_export.captions.generator.materials import Frame
from edgekit_export.coco import LabelledPicture, read_coco

_FONT_ENDINGS = (".ttf", ".otf", ".ttc")
_KEPT_AREA_PX = 2 * 640 * 360
"""Training zooms in a little at most, so more pixels would only cost memory."""


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_")


def _labelled_frame(picture: LabelledPicture, caption_name: str) -> Frame:
    frame = Frame(read_picture(picture.path).pixels)
    for label in picture.labels_at(*frame.pixels.shape[1::-1]):
        kinds = {caption_name: frame.captions, "scene_text": frame.scene_text}
        (frame.doubtful if label.crowd else kinds.get(_plain(label.name), frame.doubtful)).append(label.box)
    return frame


def labelled_frames(path: Path, pictures: Path | None = None) -> Iterator[tuple[Path, Frame]]:
    """The frames of a COCO set. Captions are the category `caption`, or else its only one but `scene_text`.

    `iscrowd` regions and other categories are doubtful.
    """
    listed = read_coco(path, pictures)
    labels = (label for picture in listed for label in picture.labels if not label.crowd)
    names = {_plain(label.name) for label in labels} - {"scene_text"}
    if not names or "caption" in map(_plain, listed[0].categories):
        names = {"caption"}
    if len(names) > 1:
        raise InputError(f"{path}: which of {', '.join(sorted(names))} are captions? Name that one 'caption'")
    caption_name = names.pop()
    return ((picture.path, _labelled_frame(picture, caption_name)) for picture in listed)


def _reduced(frame: Frame, area_px: float = _KEPT_AREA_PX) -> Frame:
    scale = (area_px / (frame.pixels.size / 3)) ** 0.5
    if scale >= 1:
        return frame
    pixels = cv2.resize(frame.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return frame.moved(pixels, np.eye(2, 3) * scale)


def read_footage(sets: Sequence[Path]) -> list[Frame]:
    return [_reduced(frame) for path in sets for _, frame in labelled_frames(path)]


def _pictures(folder: Path) -> list[str]:
    paths = list(find_pictures(folder))
    if not paths:
        raise InputError(f"{folder}: no pictures in this folder")
    return paths


def read_backgrounds(sources: Sequence[Path]) -> list[Frame]:
    """Each source is a folder of photos, or a COCO file that marks their `scene_text`."""
    photos = []
    for source in sources:
        if source.suffix.lower() == ".json":
            photos += [_reduced(_labelled_frame(picture, caption_name="")) for picture in read_coco(source)]
        else:
            photos += [_reduced(Frame(read_picture(path).pixels)) for path in _pictures(source)]
    return photos


def read_drawings(folders: Sequence[Path]) -> list[np.ndarray]:
    paths = [path for folder in folders for path in _pictures(folder)]
    return [_reduced(Frame(read_picture(path).pixels), 256 * 256).pixels for path in paths]


def shipped_fonts() -> dict[str, tuple[str, list[str]]]:
    """For each Debian package of `fonts.txt`, its licence and its files."""
    rows = (line.split() for line in (Path(__file__).parent / "fonts.txt").read_text().splitlines())
    return {row[0]: (row[1], row[2:]) for row in rows if row[0] != "#"}


def find_fonts(folders: Sequence[Path]) -> list[Path]:
    """Every font in `folders`; without folders, those of the shipped models' fonts that are installed."""
    files = (path for folder in folders or [Path("/usr/share/fonts")] for path in sorted(folder.rglob("*")))
    fonts = [path for path in files if path.suffix.lower() in _FONT_ENDINGS and not path.name.startswith(".")]
    if not folders:
        names = {name for _, files in shipped_fonts().values() for name in files}
        fonts = list({path.name: path for path in fonts if path.name in names}.values())
    if not fonts:
        raise InputError("found no fonts; install some with `make fonts`, or give a folder with --fonts")
    return fonts
