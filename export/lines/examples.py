"""Labelled line art as users keep it: folders of crops, or pages with COCO boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgekit.errors import InputError
from edgekit.lines.design import MAX_LABELS
from edgekit.pictures import find_pictures, read_picture
from edgekit_export.coco import LabelledPicture, read_coco

IGNORED = -1
"""The label number of a region where finding something is neither right nor wrong."""
_NEGATIVE_NAMES = ("negative", "negatives", "neg")
_POSITIVE_NAMES = ("positive", "positives", "pos")
MAX_TRAINING_PIXELS = 2_000_000_000


@dataclass(frozen=True)
class Page:
    """A picture, grey or as `darkness`, with its boxes and their label numbers."""

    pixels: np.ndarray
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True)
class Crops:
    """Files by label. The label of a folder named `positive` is empty."""

    positives: dict[str, list[str]]
    negatives: list[str]


def find_examples(path: Path, pictures: Path | None = None) -> Crops | list[LabelledPicture]:
    """A folder with a `negative` folder holds crops. Anything else is a COCO file, or the folder of one."""
    folders = (
        [f for f in sorted(path.iterdir()) if f.is_dir() and f.name[0] not in "._"] if path.is_dir() else []
    )
    negative = [folder for folder in folders if folder.name.lower() in _NEGATIVE_NAMES]
    if not negative:
        if path.is_dir() and not any(path.glob("*.json")) and not any(path.glob("annotations/*.json")):
            raise InputError(f"{path}: holds neither a COCO file nor the folders positive/ and negative/")
        return read_coco(path, pictures)
    files = {folder: list(find_pictures(folder)) for folder in folders}
    for folder in folders:
        if not files[folder]:
            raise InputError(f"{folder}: no pictures in this folder")
    positives: dict[str, list[str]] = {}
    for folder in folders:
        if folder not in negative:
            name = "" if folder.name.lower() in _POSITIVE_NAMES else folder.name
            positives.setdefault(name, []).extend(files[folder])
    if not positives:
        raise InputError(
            f"{path}: needs a folder positive/, or one for each label, beside {negative[0].name}/"
        )
    return Crops(positives, [file for folder in negative for file in files[folder]])


def choose_labels(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    if missing := [name for name in wanted if name not in present]:
        raise InputError(f"nothing is labelled {missing[0]!r}; the labels are: {', '.join(present)}")
    labels = list(dict.fromkeys(wanted or present))
    if not labels:
        raise InputError("no picture has a box, so there is nothing to learn")
    if len(labels) > MAX_LABELS:
        raise InputError(f"a detector can have {MAX_LABELS} labels, not {len(labels)}; choose with --label")
    return labels


def labels_in(pictures: Sequence[LabelledPicture]) -> list[str]:
    return sorted({label.name for picture in pictures for label in picture.labels if not label.crowd})


def read_pages(pictures: Sequence[LabelledPicture], labels: Sequence[str]) -> Iterator[Page]:
    """Grey pages, one at a time. Objects with other labels count as background."""
    for picture in pictures:
        grey = read_picture(picture.path, grey=True).pixels
        height, width = grey.shape
        kept = [label for label in picture.labels_at(width, height) if label.crowd or label.name in labels]
        for x, y, box_width, box_height in (label.box for label in kept):
            if x >= width or y >= height or x + box_width <= 0 or y + box_height <= 0:
                raise InputError(f"{picture.path}: has a box at {x:g}, {y:g}, which is outside the picture")
        numbers = [IGNORED if label.crowd else labels.index(label.name) for label in kept]
        yield Page(grey, np.reshape([label.box for label in kept], (-1, 4)), np.array(numbers, int))


def within_memory(pages: Iterator[Page]) -> list[Page]:
    held, pixels = [], 0
    for page in pages:
        held.append(page)
        if (pixels := pixels + page.pixels.size) > MAX_TRAINING_PIXELS:
            raise InputError(
                f"training holds {MAX_TRAINING_PIXELS // 10**6:,} megapixels at most; use fewer pictures"
            )
    return held
