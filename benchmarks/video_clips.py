"""Minute-long subtitled clips over photographs: pans, zooms, cuts, grain, fades and a logo."""

import json
import random
from pathlib import Path

import cv2
import numpy as np

from edgekit.pictures import find_pictures, read_picture
from tests.video.clips import CJK, DEJAVU, Text, make_clip

FPS = 25
LOOKS = {
    "plain": {"font": DEJAVU, "height": 0.05},
    "chinese": {"font": CJK, "height": 0.055},
    "yellow, fading": {"font": "DejaVu Serif:style=Bold", "height": 0.045, "rgb": (255, 235, 40), "fade": 4},
    "small": {"font": None, "height": 0.036, "outline": 0.03},
    "on a plate": {"font": DEJAVU, "height": 0.045, "outline": 0, "plate": (0, 0, 0, 170)},
}
_ENGLISH = [
    "we",
    "they",
    "nobody",
    "never",
    "always",
    "should",
    "could",
    "will",
    "bring",
    "take",
    "find",
    "leave",
    "watch",
    "open",
    "close",
    "the",
    "a",
    "this",
    "your",
    "our",
    "ferry",
    "harbour",
    "letter",
    "window",
    "garden",
    "station",
    "morning",
    "winter",
    "kitchen",
    "doctor",
    "captain",
    "river",
    "before",
    "after",
    "with",
    "without",
    "quickly",
    "again",
    "tomorrow",
    "because",
    "under",
    "behind",
    "little",
    "yellow",
    "strange",
    "quiet",
    "people",
    "money",
]
_CHINESE = [
    "我们",
    "他们",
    "今天",
    "明天",
    "已经",
    "可能",
    "应该",
    "知道",
    "觉得",
    "喜欢",
    "回家",
    "工作",
    "时间",
    "问题",
    "朋友",
    "孩子",
    "城市",
    "天气",
    "车站",
    "医生",
    "为什么",
    "没有",
    "一起",
    "非常",
    "这个",
    "的",
    "了",
    "在",
    "不",
]


def _sentence(dice: random.Random, chinese: bool) -> str:
    if chinese:
        return "".join(dice.choices(_CHINESE, k=dice.randint(1, 8)))
    return " ".join(dice.choices(_ENGLISH, k=dice.randint(1, 6))).capitalize() + dice.choice(["", ".", "?"])


def _cues(dice: random.Random, count: int, look: dict) -> list[Text]:
    texts, first = [], 10
    while first < count - 100:
        length = dice.randint(25, 90) if look.get("fade") or dice.random() < 0.85 else dice.randint(5, 20)
        rows = [_sentence(dice, look["font"] == CJK) for _ in range(dice.choice([1, 1, 1, 2]))]
        texts.append(Text("\n".join(rows), first, first + length, **look))
        first += length + dice.choice([0, 0, 2, 5, 12, 30])
    return texts


class _Footage:
    def __init__(self, dice: random.Random, photos: list[str], size: tuple[int, int]) -> None:
        self._dice, self._photos, self._size, self._cut = dice, photos, size, 0
        self._grain = np.random.default_rng(0).normal(0, 2, (size[1] + 64, size[0], 3)).astype(np.int8)

    def __call__(self, index: int) -> np.ndarray:
        dice, (width, height) = self._dice, self._size
        if index == self._cut:
            self._began, self._cut = index, index + dice.randint(40, 150)
            self._photo = read_picture(dice.choice(self._photos)).pixels
            pace = dice.choice([0, 0.3, 1, 3]) * width / 1280
            self._motion = (
                dice.uniform(-1, 1) * pace,
                dice.uniform(-0.5, 0.5) * pace,
                dice.uniform(0, 0.0006) * pace,
            )
        age, (rows, columns) = index - self._began, self._photo.shape[:2]
        scale = 1.1 * max(width / columns, height / rows) * (1 + age * self._motion[2])
        x = (width - scale * columns) / 2 + age * self._motion[0]
        y = (height - scale * rows) / 2 + age * self._motion[1]
        warp = np.array([[scale, 0, x], [0, scale, y]])
        image = cv2.warpAffine(self._photo, warp, self._size, borderMode=cv2.BORDER_REFLECT)
        return cv2.add(image, self._grain[dice.randrange(64) :][:height], dtype=cv2.CV_8U)


def generated_clip(
    folder: Path,
    photos: Path,
    look: str,
    *,
    seed: int = 0,
    seconds: int = 60,
    size: tuple[int, int] = (1280, 720),
) -> tuple[Path, list]:
    """The clip, which is made only if `folder` lacks it, and its cues."""
    path = folder / f"{look.replace(',', '').replace(' ', '-')}-{seed}-{size[1]}p-{seconds}s.mp4"
    labels = path.with_suffix(".json")
    if not labels.exists():
        folder.mkdir(parents=True, exist_ok=True)
        dice, count = random.Random(f"{look} {seed}"), seconds * FPS
        cues = _cues(dice, count, LOOKS[look])
        logo = Text("NEWS 24", 0, count, at=(0.9, 0.12), height=0.045, outline=0, opacity=0.7)
        footage = _Footage(dice, list(find_pictures(photos)), size)
        make_clip(path, [*cues, logo], count, footage, FPS, {"preset": "veryfast", "crf": "23"})
        labels.write_text(json.dumps([(cue.first / FPS, cue.last / FPS, cue.words) for cue in cues]))
    return path, json.loads(labels.read_text())
