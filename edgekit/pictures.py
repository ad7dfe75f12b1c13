"""Picture files in and out. Every command, upload and training script reads pictures through here."""

import io
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edgekit.errors import InputError

MAX_PIXELS = 128_000_000
"""Above a 108-megapixel phone photo, and an A3 page at 600 dpi."""

# Pillow can open many more formats, some through outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"}
    | {".pbm", ".avif", ".heic", ".heif"}  # HEIC is listed so that it is refused aloud, not passed over
)
# What operating systems and Synology's servers keep on a drive, hidden by other means than a dot.
_SYSTEM_FOLDERS = frozenset({"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle"})
# For each EXIF orientation, OpenCV's flip code. From 5 up, rows and columns are swapped first.
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
_MAX_JPEG_SIDE_PX = 65_500
# A transparent picture with nothing darker than this would be a blank sheet over white.
_PALEST_INK = 230
# Our own limit applies instead, and refuses rather than warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Remarks on odd EXIF tags, which name no file and do not concern the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


@dataclass(frozen=True)
class Picture:
    """Upright pixels, and the size of the upright original, which is larger after a reduced decode."""

    pixels: np.ndarray
    width: int
    height: int


def read_picture(
    source: str | Path | bytes, *, enough_px: int | None = None, grey: bool = False, name: str | None = None
) -> Picture:
    """Decodes a file, or a file's bytes, to BGR (or grey) uint8, in sRGB.

    Transparency is laid over white, or over black if all that shows is white.
    With `enough_px`, a JPEG may be decoded at 1/2, 1/4 or 1/8 size, while its long side keeps that many
    pixels. `name` stands for the source in messages.
    """
    name = name or ("picture" if isinstance(source, bytes) else str(source))
    too_large = f"{name}: larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        with Image.open(
            io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS
        ) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise InputError(too_large)
            if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
                raise InputError(
                    f"{name}: 32-bit or signed samples have no set white; save it with 8 or 16 bits"
                )
            if enough_px:
                scale = enough_px / max(width, height)
                image.draft(None, (max(1, round(width * scale)), max(1, round(height * scale))))
            image.load()
            orientation = _orientation(image)
            pixels = _flatten(image, grey)
        if orientation >= 5:
            pixels, width, height = cv2.transpose(pixels), height, width
        return Picture(
            cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels, width, height
        )
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{name}: too large for the memory that is free") from error
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        empty = not (len(source) if isinstance(source, bytes) else Path(source).stat().st_size)
        cause = "the file is empty" if empty else f"not a picture in a known format ({', '.join(FORMATS)})"
        raise InputError(f"{name}: {cause}") from error
    except Exception as error:  # Pillow's decoders raise many kinds for damage, with no base in common
        cause = getattr(error, "strerror", None) or f"the picture is damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}") from error


def _orientation(image: Image.Image) -> int:
    """`ImageOps.exif_transpose` also writes the EXIF back, which fails on tags that cameras get wrong."""
    if image.format != "TIFF":  # Pillow turns these itself
        with suppress(Exception):  # broken EXIF spoils no pixel
            if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in range(1, 9):
                return int(orientation or 1)
    return 1


@lru_cache(4)
def _to_srgb(profile: bytes, mode: str) -> Callable[[Image.Image], Image.Image] | None:
    """Converts from a colour profile. None if that is sRGB already, is broken, or is for another mode."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, TypeError):  # a TIFF's tag may be of any type
        return None
    # sRGB comes in many files and under many names, so it is known by what it does.
    probe = Image.fromarray((np.indices((6, 6, 6), np.uint8) * 51).T.reshape(1, -1, 3)).convert(mode)
    change = cv2.absdiff(np.asarray(transform.apply(probe)), np.asarray(probe.convert("RGB")))
    return transform.apply if change.max() > 2 else None


def _opaque(image: Image.Image, profile: bytes | None, grey: bool) -> Image.Image:
    """The colours in sRGB, or its grey, whatever the transparency."""
    mode, space = "L" if grey else "RGB", {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if profile and (convert := _to_srgb(profile, space)):
        image = convert(image if image.mode == space else image.convert(space))
    return image if image.mode == mode else image.convert(mode)


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, and ignores a TIFF's depth and which end is white."""
    deep, tags = np.asarray(image), getattr(image, "tag_v2", {})
    levels = (deep >> (tags.get(ExifTags.Base.BitsPerSample, [16])[0] - 8)).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        levels = ~levels
    if "transparency" in image.info:
        levels = np.dstack([levels, (deep != image.info["transparency"]) * np.uint8(255)])
    return Image.fromarray(levels)


def _laid_over(paper: str, colours: Image.Image, clear: Image.Image) -> np.ndarray:
    colours.paste(paper, mask=clear)
    return np.asarray(colours)


def _without_transparency(layer: Image.Image, profile: bytes | None, grey: bool) -> np.ndarray:
    """Only what shows decides on the paper, so hidden colours change nothing."""
    clear = ImageOps.invert(layer.getchannel("A"))
    pixels = _laid_over("white", _opaque(layer, profile, grey), clear)
    # Judged in colour, even for grey: yellow lines are as light as white ones, but do show.
    if pixels.min() >= _PALEST_INK and _laid_over("white", layer.convert("RGB"), clear).min() >= _PALEST_INK:
        on_black = _laid_over("black", _opaque(layer, profile, grey), clear)
        if on_black.max() > 255 - _PALEST_INK:
            return on_black
    return pixels


def _flatten(image: Image.Image, grey: bool) -> np.ndarray:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = _from_deep_grey(image)
    elif image.mode == "LAB":  # which Pillow cannot take straight to grey
        image, profile = image.convert("RGB"), None
    elif (image.format, image.mode) == ("BMP", "RGBA") and not image.getbbox():
        image = image.convert("RGB")  # many programs leave a BMP's fourth byte at 0, and mean nothing by it
    if image.has_transparency_data:
        layer_mode = "LA" if image.mode in ("L", "LA") else "RGBA"
        layer = image if image.mode == layer_mode else image.convert(layer_mode)
        pixels = _without_transparency(layer, profile, grey)
    else:
        pixels = np.asarray(_opaque(image, profile, grey))
    return pixels if grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def find_pictures(path: str | Path, endings: frozenset[str] = ENDINGS) -> Iterator[str]:
    """Yields `path` itself or, for a folder, the pictures below it in name order, spelt as it was given.

    Hidden files and folders, such as macOS's `._` companions, are passed over. Links to folders are followed
    afterwards, so that each folder is searched once, under its own name if it has one here. A folder that
    cannot be listed is yielded last, like a picture: opening it names the cause, and the batch is not lost.
    """
    if not os.path.isdir(path):  # noqa: PTH112 (Path raises for a name that is forbidden or too long)
        yield str(path)
        return
    refused: list[OSError] = []
    searched: set[Path] = set()
    tops = deque([str(path)])
    while tops:
        for folder, subfolders, names in os.walk(tops.popleft(), onerror=refused.append):
            if (real := Path(folder).resolve()) in searched:
                subfolders.clear()
                continue
            searched.add(real)
            subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n not in _SYSTEM_FOLDERS)
            within = os.path.join(folder, "")  # noqa: PTH118 (Path would drop a leading "./")
            links = filter(os.path.islink, (within + name for name in subfolders))
            # A link that leads back up would take in all that is there.
            tops.extend(link for link in links if Path(link).resolve() not in real.parents)
            for name in sorted(names):
                if not name.startswith(".") and Path(name).suffix.lower() in endings:
                    yield within + name
    yield from (error.filename for error in refused)


def claim_jpeg_path(folder: Path, stem: str) -> Path:
    """Creates an empty file in `folder`, under a name that nothing has yet: the originals may lie there."""
    folder.mkdir(parents=True, exist_ok=True)
    while len(os.fsencode(stem)) > 240:  # a name may have 255 bytes
        stem = stem[:-1]
    for copy in count(1):
        path = folder / f"{stem}{'' if copy == 1 else f'-{copy}'}.jpg"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Saves BGR pixels in the format that the file's ending names. One too long for a JPEG is shrunk."""
    if path.suffix.lower() in (".jpg", ".jpeg") and (scale := _MAX_JPEG_SIDE_PX / max(pixels.shape)) < 1:
        size = [max(1, int(side * scale)) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)).save(path, quality=90)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot write it ({getattr(error, 'strerror', None) or error})") from error


def require_bgr(image: np.ndarray) -> None:
    """Refuses anything but the height × width × 3 uint8 array that the models take."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"expected a BGR uint8 array, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"expected a height × width × 3 uint8 array, not {image.shape} {image.dtype}")
