"""Generated clips with known captions, and scoring against them. The benchmark uses these too."""

import subprocess
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edgekit.sources.demo import landscape, write_video

QUICK = {"preset": "ultrafast", "crf": "20", "g": "25"}


@cache
def system_font(family):
    try:
        found = subprocess.run(["fc-list", "-f", "%{file}\n", family], capture_output=True, text=True).stdout
    except FileNotFoundError:
        found = ""
    if not found:
        pytest.skip(f"needs fontconfig and the font {family} (fonts-noto-cjk, fonts-dejavu-core)")
    return min(found.splitlines(), key=len)


CJK = "Noto Sans CJK SC:style=Regular"
DEJAVU = "DejaVu Sans:style=Book"


@dataclass(eq=False)
class Text:
    """Shows on the frames from `first` up to, but not including, `last`."""

    words: str
    first: int
    last: int
    at: tuple = (0.5, 0.92)
    """The middle of its bottom edge, in fractions of the frame."""
    height: float = 0.065
    font: str | None = None
    fade: int = 0
    drift_px: tuple = (0, 0)
    """For each frame."""
    opacity: float = 1.0
    rgb: tuple = (255, 255, 255)
    outline: float = 0.07
    plate: tuple | None = None

    def lettering(self, frame_height):
        size = round(self.height * frame_height)
        font = ImageFont.truetype(system_font(self.font), size) if self.font else ImageFont.load_default(size)
        style = {"font": font, "align": "center", "spacing": size // 4}
        style["stroke_width"] = int(np.ceil(self.outline * size))
        measure = ImageDraw.Draw(Image.new("L", (1, 1)))
        left, top, right, bottom = map(round, measure.textbbox((0, 0), self.words, anchor="md", **style))
        pad = size // 3
        layer = Image.new(
            "RGBA", (right - left + 2 * pad, bottom - top + 2 * pad), self.plate or (*self.rgb, 0)
        )
        ImageDraw.Draw(layer).text(
            (pad - left, pad - top), self.words, self.rgb, anchor="md", stroke_fill="black", **style
        )
        pixels = np.asarray(layer)
        return pixels[..., 2::-1].copy(), pixels[..., 3] / np.float32(255), (left - pad, top - pad)

    def paint(self, image, index):
        height, width = image.shape[:2]
        if getattr(self, "_for", None) != height:
            self._for, self._layer = height, self.lettering(height)
        colour, alpha, (left, top) = self._layer
        age = index - self.first
        x = round(self.at[0] * width + left + age * self.drift_px[0])
        y = round(self.at[1] * height + top + age * self.drift_px[1])
        part = np.s_[max(0, -y) : max(0, height - y), max(0, -x) : max(0, width - x)]
        alpha = alpha[part] * self.opacity * min(1, (min(age, self.last - 1 - index) + 1) / (self.fade + 1))
        if alpha.size:
            under = image[max(0, y) :, max(0, x) :][: alpha.shape[0], : alpha.shape[1]]
            under[:] = cv2.blendLinear(colour[part], under, alpha, 1 - alpha)


def scenery(size=(640, 360), cuts=(), pan_px=1, seed=0):
    """A function from a frame's number to a textured landscape that pans, and changes at each cut."""

    @cache
    def view(scene):
        image = landscape((size[0] + 400, size[1]), seed + scene)
        grain = np.random.default_rng(scene).normal(0, 9, (size[1] // 6, size[0] // 6, 1)).astype(np.float32)
        return (image + cv2.resize(grain, image.shape[1::-1])[..., None]).clip(0, 255).astype(np.uint8)

    def at(index):
        left = abs((index * pan_px + 400) % 800 - 400)
        return view(sum(index >= cut for cut in cuts))[:, left : left + size[0]].copy()

    return at


def frames(texts, count, backdrop=None):
    backdrop = backdrop or scenery()
    for index in range(count):
        image = backdrop(index)
        for text in texts:
            if text.first <= index < text.last:
                text.paint(image, index)
        yield image


def make_clip(path, texts, count, backdrop=None, fps=25, options=QUICK):
    write_video(path, frames(texts, count, backdrop), fps, options)
    return path


def wrong_characters(truth, found):
    """Edits between two texts. Spaces and line breaks count, as one kind."""
    truth, found = " ".join(truth.split()), " ".join(found.split())
    edits = SequenceMatcher(None, truth, found, autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")


@dataclass
class Score:
    """Cues are (start_s, end_s, text). A hit has both edges within two frames."""

    hits: int
    missed: list
    false: list
    wrong: int
    characters: int

    @property
    def f(self):
        return 2 * self.hits / max(1, 2 * self.hits + len(self.missed) + len(self.false))

    @property
    def error_rate(self):
        return self.wrong / max(1, self.characters)


def score(truth, found, fps):
    """Characters are compared with the cue that overlaps most, so those of a lost cue are all wrong."""
    false, missed, wrong = list(found), [], 0
    for cue in truth:
        hit = [other for other in false if max(abs(other[0] - cue[0]), abs(other[1] - cue[1])) * fps < 2.05]
        if hit:
            false.remove(hit[0])
        else:
            missed.append(cue)
        shared = [(min(cue[1], other[1]) - max(cue[0], other[0]), other[2]) for other in hit[:1] or found]
        wrong += wrong_characters(cue[2], max([(0, ""), *shared])[1])
    return Score(len(truth) - len(missed), missed, false, wrong, sum(len(cue[2]) for cue in truth))
