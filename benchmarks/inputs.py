"""Generated inputs for the benchmarks that need no data set. Those in files are made once, and kept."""

import json
import os
import subprocess
from collections.abc import Callable
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.fleet import GAP_MS, Maker
from edgekit.sources.demo import FPS, SIZE, demo_frames, write_video
from edgekit.store import Writer
from edgekit_export.lines.shapes import draw_page
from tests.device.stand_ins import BOOT_START, LAYOUTS, MIB, make_image
from tests.store.helpers import HandClock
from tests.style.drawings import STYLES, drawing

FOLDER = Path("build/bench").resolve()
HD = 1280, 720
CLIP_S = 9
LINE_BOX = 199, 377, 372, 27
"""Of the caption in the first of `frames`, at the demo's size."""


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """An input gets its name only once it is whole."""
    if not (path := FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run(["rm", "-rf", partial := path.with_name(f"partial-{name}")], check=True)
        make(partial)
        partial.rename(path)
    return path


@cache
def _grain(size: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 12, (size[1], size[0], 3), np.uint8)


def _grainy(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Smooth pictures would decode far faster than real ones."""
    return cv2.add(cv2.resize(frame, size), _grain(size))


def frames(size: tuple[int, int] = SIZE) -> list[np.ndarray]:
    return [_grainy(frame, size) for frame in islice(demo_frames(), FPS, None, 2 * FPS)]


def drawings(side_px: int) -> list[np.ndarray]:
    return [cv2.resize(drawing(style, 0), (side_px, side_px)) for style in STYLES]


def pages(side_px: int) -> list[np.ndarray]:
    return [cv2.resize(draw_page(np.random.default_rng(n))[0], (side_px, side_px * 5 // 7)) for n in range(3)]


def pictures(count: int) -> Path:
    """720p JPEGs with captions, in a subfolder for each scene, and a COCO file with a line in each."""

    def make(folder: Path) -> None:
        jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames(HD)]
        names = [f"{n % len(jpegs)}/{n}.jpg" for n in range(count)]
        for n, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(jpegs[n % len(jpegs)])
        box = [side * HD[0] / SIZE[0] for side in LINE_BOX]
        coco = {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
            "annotations": [{"image_id": n, "category_id": 1, "bbox": box} for n in range(count)],
            "categories": [{"id": 1, "name": "caption"}],
        }
        (folder / "labels.json").write_text(json.dumps(coco))

    return kept(f"pictures-{count}", make)


def video(loops: int) -> Path:
    """The demo's clip at 720p, over and over."""
    options = {"preset": "veryfast", "crf": "23"}
    clip = kept(
        "clip.mp4", lambda path: write_video(path, (_grainy(f, HD) for f in demo_frames()), FPS, options)
    )
    loop = ["ffmpeg", "-v", "error", "-stream_loop", str(loops - 1), "-i", clip, "-c", "copy"]
    return kept(f"clip-{loops}.mp4", lambda path: subprocess.run([*loop, path], check=True))


def fill(folder: Path, count: int) -> None:
    """Captions from a live source, with codes and words."""
    maker = Maker()
    with Writer(folder, clock=HandClock()) as writer:
        writer.style_model()
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, count, 1000):
            for n, code, text in zip(range(first, count), maker.codes(1000), maker.texts(1000), strict=False):
                start_s = n * GAP_MS / 1000
                watch.add("caption", start_s, end_s=start_s + 1, box=(9, 600, 400, 40), code=code, text=text)
            writer.flush()


def store(count: int) -> Path:
    return kept(f"store-{count}", lambda folder: fill(folder, count))


def disk_image(root_mb: int) -> Path:
    """Laid out as Raspberry Pi OS is, and packed with xz to about a fifth, as that is."""

    def make(path: Path) -> None:
        raw = make_image(path.with_suffix(""), LAYOUTS["trixie"], 512 * MIB, root_mb * MIB)
        with raw.open("r+b") as file:
            file.seek(BOOT_START + 512 * MIB)
            for _ in range(root_mb * 16):
                file.write(os.urandom(MIB // 80).ljust(MIB // 16, b"x"))
        subprocess.run(["xz", "-0", "-T0", "--force", raw], check=True)

    return kept(f"system-{root_mb}.img.xz", make)
