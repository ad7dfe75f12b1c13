"""The clip that `edgekit run demo` draws for itself, with the font that comes inside Pillow."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgekit.sources.frames import Size

SIZE, FPS = (768, 432), 25
SCENE_S = 3
CUES = (
    (0.4, 2.0, "The ferry leaves from gate 12"),
    (2.0, 3.8, "The ferry leaves from gate 13"),
    (4.2, 6.4, "Tonight the sea will be calm,\nwith a light wind from the west"),
    (6.8, 8.6, "Thank you for watching"),
)
"""Start, end and text. One changes by a single character, and two last across a cut."""
# BGR of the sky's top, the horizon and the nearest hill.
_PALETTES = (
    ((190, 120, 50), (235, 215, 190), (40, 85, 35)),
    ((90, 40, 50), (90, 160, 250), (50, 25, 40)),
    ((45, 20, 10), (130, 85, 45), (30, 22, 12)),
)


def landscape(size: Size, seed: int) -> np.ndarray:
    """Hills under a sky, in BGR."""
    width, height = size
    random = np.random.default_rng(seed)
    top, horizon, ground = np.array(_PALETTES[seed % len(_PALETTES)], float)
    sky = top + np.linspace(0, 1.6, height).clip(0, 1)[:, None, None] * (horizon - top)
    image = np.repeat(sky.astype(np.uint8), width, axis=1)
    sun = int(random.uniform(0.2, 0.7) * width), int(random.uniform(0.15, 0.3) * height)
    cv2.circle(image, sun, height // 14, (205, 240, 250), -1, cv2.LINE_AA)
    across = np.linspace(0, 1, 200)
    for nearness in (0.25, 0.5, 0.75, 1.0):
        waves = sum(np.sin(across * 7 * n + random.uniform(0, 7)) / n**1.3 for n in (1, 2, 3, 5, 9, 17))
        ridge = np.c_[across * width, (0.35 + 0.4 * nearness + 0.06 * waves) * height]
        outline = np.vstack([ridge, [(width, height), (0, height)]]).astype(np.int32)
        cv2.fillPoly(image, [outline], (horizon + nearness * (ground - horizon)).tolist(), cv2.LINE_AA)
    return image


def write_video(
    path: Path, images: Iterable[np.ndarray], fps: int, options: dict[str, str] | None = None
) -> None:
    """Encodes BGR pictures of one size as H.264."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", fps, options or {"preset": "ultrafast", "crf": "20"})
        encoder = stream.codec_context
        for index, image in enumerate(images):
            if not index:
                encoder.height, encoder.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(
                cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).view(np.uint8), "yuv420p"
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _lettering(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The grey of the bottom third of the frame, and its opacity."""
    layer = Image.new("LA", (SIZE[0], SIZE[1] // 3))
    font = ImageFont.load_default(SIZE[1] // 15)
    place = layer.width // 2, layer.height - SIZE[1] // 16
    ImageDraw.Draw(layer).text(
        place, text, (255, 255), font, "md", align="center", stroke_width=2, stroke_fill=(0, 255)
    )
    pixels = np.asarray(layer)
    return cv2.cvtColor(pixels[..., 0], cv2.COLOR_GRAY2BGR), pixels[..., 1].astype(np.float32) / 255


def demo_frames() -> Iterator[np.ndarray]:
    layers = [_lettering(text) for _, _, text in CUES]
    for scene in range(len(_PALETTES)):
        view = landscape((SIZE[0] + SCENE_S * FPS, SIZE[1]), scene)
        for pan_px in range(SCENE_S * FPS):
            image = view[:, pan_px : pan_px + SIZE[0]].copy()
            index = scene * SCENE_S * FPS + pan_px
            for (start_s, end_s, _), (colour, opacity) in zip(CUES, layers, strict=True):
                if round(start_s * FPS) <= index < round(end_s * FPS):
                    band = image[-len(colour) :]
                    band[:] = cv2.blendLinear(colour, band, opacity, 1 - opacity)
            yield image


def write_demo(path: Path) -> None:
    write_video(path, demo_frames(), FPS)
