"""Picture files in and out. Every command, upload and training script reads pictures through here."""

import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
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
# Our own limit applies instead, and refuses rather than warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
            if enough_px:
                scale = enough_px / max(width, height)
                image.draft(None, (max(1, round(width * scale)), max(1, round(height * scale))))
            if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8):
                width, height = height, width  # Pillow reports a TIFF's size upright already
            ImageOps.exif_transpose(image, in_place=True)
            return Picture(_flatten(image, grey), width, height)
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        empty = not (len(source) if isinstance(source, bytes) else Path(source).stat().st_size)
        cause = "the file is empty" if empty else f"not a picture in a known format ({', '.join(FORMATS)})"
        raise InputError(f"{name}: {cause}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow raises all four for damage
        cause = getattr(error, "strerror", None) or f"the picture is damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}") from error


def _flatten(image: Image.Image, grey: bool) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "L" if grey else "RGB"
    if image.has_transparency_data:
        layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        image = layer.convert(mode)
        image.paste("white", mask=ImageOps.invert(layer.getchannel("A")))
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return pixels if grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def find_pictures(path: str | Path, endings: frozenset[str] = ENDINGS) -> Iterator[str]:
    """Yields `path` itself or, for a folder, the pictures below it in name order, spelt as it was given.

    Hidden files and folders, such as macOS's `._` companions, are passed over.
    """
    if not Path(path).is_dir():
        yield str(path)
        return

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}") from error

    for folder, subfolders, names in os.walk(path, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in endings:
                yield os.path.join(folder, name)  # noqa: PTH118 (Path would drop a leading "./")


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
