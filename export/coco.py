"""Reads boxes in the COCO format, as labelling tools save it."""

import json
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec

from edgekit.errors import InputError
from edgekit.pictures import ENDINGS

MAX_FILE_BYTES = 1 << 30
Id = int | str
Pixels = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Side = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Image(msgspec.Struct):
    id: Id
    file_name: Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]
    width: Side | None = None
    height: Side | None = None


class _Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id | None
    bbox: Annotated[list[Pixels], msgspec.Meta(max_length=4)] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"[]")
    iscrowd: bool | float | None = False

    def box(self) -> tuple[float, float, float, float]:
        """Its own, which may have been dragged backwards, or else the one around its polygons."""
        if self.bbox:
            x, y, width, height = self.bbox
            return min(x, x + width), min(y, y + height), abs(width), abs(height)
        polygons = msgspec.json.decode(self.segmentation, type=list[list[Pixels]], strict=False)
        xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True)
class Label:
    name: str
    box: tuple[float, float, float, float]
    crowd: bool = False
    """A region where finding something is neither right nor wrong."""


@dataclass(frozen=True)
class LabelledPicture:
    path: Path
    size: tuple[float, float] | None
    """The width and height that the boxes were drawn on, if the file says."""
    labels: list[Label] = field(default_factory=list)
    categories: tuple[str, ...] = ()
    """All that the file declares, used or not."""

    def labels_at(self, width: int, height: int) -> list[Label]:
        """The labels, for the picture as it was read. It may have been resized since, but not turned."""
        if self.size is None:
            return self.labels
        x_factor, y_factor = width / self.size[0], height / self.size[1]
        if not 0.95 < x_factor / y_factor < 1.05:
            raise InputError(
                f"{self.path}: is {width}×{height} when upright, but was labelled as "
                f"{self.size[0]:g}×{self.size[1]:g}; label it again, with its EXIF rotation applied"
            )
        factors = x_factor, y_factor, x_factor, y_factor
        scaled: Any = ([a * b for a, b in zip(label.box, factors, strict=True)] for label in self.labels)
        return [
            Label(label.name, tuple(box), label.crowd) for label, box in zip(self.labels, scaled, strict=True)
        ]


def _annotation_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if (path / "annotations.json").exists():
        return path / "annotations.json"
    found = [file for pattern in ("*.*", "annotations/*.*") for file in sorted(path.glob(pattern))]
    found = [file for file in found if file.suffix.lower() == ".json" and not file.name.startswith(".")]
    # Label Studio, CVAT and COCO itself keep other JSON files beside the boxes.
    found = [file for file in found if file.name.startswith(("result.", "instances_"))] or found
    if len(found) != 1:
        raise InputError(f"{path}: holds {len(found)} JSON files; name the COCO file itself")
    return found[0]


def _spellings(file_name: str) -> Iterator[str]:
    """As written; as a web tool quotes it; as macOS and others compose it; and saved in another format."""
    yield file_name
    plain = unquote(file_name.replace("?d=", "/"))  # Label Studio's local files
    yield from (unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))
    stem = os.path.splitext(plain)[0]  # noqa: PTH122
    yield from (stem + case(ending) for ending in sorted(ENDINGS) for case in (str.lower, str.upper))


def _locate(file_name: str, coco_file: Path, pictures: Path | None) -> Path:
    """Tools write bare names, relative paths, or paths of the machine that they ran on."""
    home, split = coco_file.parent, coco_file.stem.removeprefix("instances_")
    above = home.parent if home.name not in ("", "..") else home / ".."
    usual = [home, home / "images", above / "images", home / "data", above / "images" / split, above / split]
    folders = [pictures] if pictures else usual
    for spelling in _spellings(file_name):
        parts = PureWindowsPath(spelling).parts  # splits at either kind of slash
        places = (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)
        # A whole path is exact, where its tail may also fit some other picture.
        whole = [Path(spelling)] if Path(spelling).is_absolute() and not pictures else []
        if path := next(filter(os.path.isfile, chain(whole, places)), None):
            return path
    raise InputError(f"{coco_file}: names {file_name}, which is not in {folders[0]} or its images folder")


def _read_text(path: Path) -> str:
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))  # PowerShell saves UTF-16


def read_coco(path: Path, pictures: Path | None = None) -> list[LabelledPicture]:
    """Reads a COCO file, or the one in a folder. Pictures lie beside it, in `images/`, or in `pictures`."""
    path = _annotation_file(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a COCO file may have at most {MAX_FILE_BYTES >> 30} GiB")
        content = msgspec.json.decode(_read_text(path), type=_File, strict=False)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a COCO file ({error})") from error
    names = {str(category.id): str(category.name).strip() for category in content.categories}
    categories = tuple(names.values())
    found: dict[str, LabelledPicture] = {}
    named: dict[Path, str] = {}
    for image in content.images:
        if str(image.id) in found:
            raise InputError(f"{path}: two images have the id {image.id}")
        size = (image.width, image.height) if image.width and image.height else None
        picture = _locate(image.file_name, path, pictures)
        if named.setdefault(picture, image.file_name) != image.file_name:
            raise InputError(
                f"{path}: names {named[picture]} and {image.file_name}, but only {picture} is there"
            )
        found[str(image.id)] = LabelledPicture(picture, size, categories=categories)
    if not found:
        raise InputError(f"{path}: lists no images")
    for index, note in enumerate(content.annotations):
        if note.category_id is None and not note.bbox:  # Label Studio's mark for a picture without labels
            continue
        if str(note.image_id) not in found or str(note.category_id) not in names:
            raise InputError(f"{path}: annotations[{index}] names an image or a category that is not listed")
        try:
            box = note.box()
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"{path}: annotations[{index}].bbox needs x, y, width and height") from error
        if box[2] and box[3]:
            found[str(note.image_id)].labels.append(
                Label(names[str(note.category_id)], box, bool(note.iscrowd))
            )
    boxes = [label.box for picture in found.values() for label in picture.labels]
    if boxes and max(map(max, boxes)) <= 1 and all(max(p.size or (2,)) > 1 for p in found.values()):
        raise InputError(f"{path}: its boxes are in fractions of the picture; COCO's are in pixels")
    return list(found.values())
