"""Picture files in and out. Every command, upload and training script reads pictures through here."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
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
    """Decodes a file, or a file's bytes, to BGR (or grey) uint8, with transparency laid over white.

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


def _from_inks(image: Image.Image) -> Image.Image:
    """Converts CMYK by its profile. The plain formula gives colours far louder than any viewer shows."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    return image


def _flatten(image: Image.Image, grey: bool) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey at 255
        deep = np.asarray(image)
        levels = (deep >> 8).astype(np.uint8)
        if "transparency" in image.info:
            levels[deep == image.info["transparency"]] = 255
        image = Image.fromarray(levels)
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _from_inks(image)
    elif image.mode == "LAB":  # which Pillow cannot take straight to grey
        image = image.convert("RGB")
    mode = "L" if grey else "RGB"
    if image.has_transparency_data:
        layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        image = layer.convert(mode)
        image.paste("white", mask=ImageOps.invert(layer.getchannel("A")))
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return pixels if grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def find_pictures(path: str | Path, endings: frozenset[str] = ENDINGS) -> Iterator[str]:
    """Yields `path` itself or, for a folder, the pictures below it in name order, spelt as it was given.

    Hidden files and folders, such as macOS's `._` companions, are passed over. A folder that cannot be listed
    is yielded last, like a picture: opening it names the cause, and the rest of the batch is not lost.
    """
    if not os.path.isdir(path):  # noqa: PTH112 (Path raises for a name that is forbidden or too long)
        yield str(path)
        return
    refused: list[OSError] = []
    for folder, subfolders, names in os.walk(path, onerror=refused.append):
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name not in _SYSTEM_FOLDERS)
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in endings:
                yield os.path.join(folder, name)  # noqa: PTH118 (Path would drop a leading "./")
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
    """Saves BGR pixels in the format that the file's ending names."""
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
