"""Makes training sheets: pieces of pages, or mosaics of crops, as other pens and papers would show them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgekit.lines.cells import WINDOW_PX
from edgekit.lines.ink import darkness
from edgekit_export.lines.examples import IGNORED, Page

_HARD_SPOTS = 400


@dataclass(frozen=True)
class Sheet:
    page: Page
    turned: bool
    """Mirrored or on its side, which may make its labels wrong: a left arrow becomes a right one."""
    source: tuple[int, np.ndarray] | None = None
    """The page that it was cut from, and the affine map from that page to the sheet."""


class SheetMaker:
    """Cuts sheets around objects, around any ink, and around the places where the net last went wrong."""

    def __init__(self, pages: Sequence[Page], side_px: int, seed: int) -> None:
        self._pages, self._side = pages, side_px
        self._random = np.random.default_rng(seed)
        self._grain = cv2.GaussianBlur(
            self._random.normal(0, 2, (2 * side_px,) * 2).astype("f4"), (0, 0), 0.6
        )
        self._hard: deque[tuple[int, np.ndarray]] = deque(maxlen=_HARD_SPOTS)
        self._objects = [
            (number, box[:2] + box[2:] / 2, label)
            for number, page in enumerate(pages)
            for box, label in zip(page.boxes, page.labels, strict=True)
            if label != IGNORED
        ]
        labels = np.array([label for _, _, label in self._objects], int)
        self._object_odds = np.cumsum(np.bincount(labels)[labels] ** -0.4)  # rare labels get more turns
        self._page_odds = np.cumsum([page.pixels.size for page in pages])

    def remember(self, sheet: Sheet, x: float, y: float) -> None:
        """Notes a false alarm, to come back to."""
        if sheet.source:
            number, matrix = sheet.source
            self._hard.append((number, cv2.invertAffineTransform(matrix) @ (x, y, 1)))

    def make(self) -> Sheet:
        random, side = self._random, self._side
        number, centre = self._choose_spot()
        page, turned = self._pages[number], bool(random.random() < 0.5)
        linear = self._distortion(np.exp(random.triangular(-0.55, 0, 0.7)), turned)
        matrix = np.c_[linear, side * random.uniform(0.2, 0.8, 2) - linear @ centre]
        pixels = cv2.warpAffine(page.pixels, matrix, (side, side))
        centres = (page.boxes[:, :2] + page.boxes[:, 2:] / 2) @ linear.T + matrix[:, 2]
        sides = np.sqrt(page.boxes[:, 2:] ** 2 @ linear.T**2)  # exact for an ellipse
        shown = (centres + sides / 2).clip(0, side) - (centres - sides / 2).clip(0, side)
        shares = (shown / sides).prod(axis=1)
        labels = np.where(shares > 0.7, page.labels, IGNORED)
        kept = (shares > 0.3) | ((shares > 0) & (page.labels == IGNORED))
        boxes = np.c_[centres - sides / 2, sides]
        return Sheet(
            Page(self._wear(pixels, ruled=True), boxes[kept], labels[kept]), turned, (number, matrix)
        )

    def _pick(self, odds: np.ndarray) -> int:
        return int(odds.searchsorted(self._random.random() * odds[-1]))

    def _choose_spot(self) -> tuple[int, np.ndarray]:
        random = self._random
        chance = random.random()
        if chance < 0.25 and self._hard:
            return self._hard[random.integers(len(self._hard))]
        if chance < 0.85 and self._objects:
            return self._objects[self._pick(self._object_odds)][:2]
        number = self._pick(self._page_odds)
        pixels = self._pages[number].pixels
        ys, xs = random.integers(pixels.shape, size=(30, 2)).T
        darkest = pixels[ys, xs].argmax()
        return number, np.array([xs[darkest], ys[darkest]])

    def _distortion(self, scale: float, turned: bool, mirror_only: bool = False) -> np.ndarray:
        random = self._random
        angle, shear, stretch = random.normal(0, (0.05, 0.04, 0.08))
        linear = np.array([[1 + stretch, shear - angle], [angle, 1 - stretch]]) * scale
        turn = 0 if not turned else 1 if mirror_only or random.random() < 0.3 else random.integers(2, 8)
        linear *= np.array([[-1 if turn & 1 else 1], [-1 if turn & 2 else 1]])
        return linear[::-1] if turn & 4 else linear

    def _wear(self, dark: np.ndarray, *, ruled: bool) -> np.ndarray:
        """Another pen, focus, paper and grain."""
        random, side = self._random, self._side
        if random.random() < 0.15:
            dark = cv2.dilate(dark, np.ones((2 + (random.random() < 0.3),) * 2, np.uint8))
        gain = np.exp(random.normal(0, 0.25))
        if random.random() < 0.2:
            blur = random.uniform(0.5, 1.3)
            dark, gain = cv2.GaussianBlur(dark, (5, 5), blur), gain * (0.8 + 0.6 * blur)
        curve = 200 * gain * (np.arange(256) / 200) ** np.exp(random.normal(0, 0.2))
        dark = cv2.LUT(dark, curve.clip(0, 255).astype(np.uint8))
        if ruled and random.random() < 0.2:
            dark = cv2.addWeighted(dark, 0.9, self._ruling(), random.uniform(0.1, 0.55) * min(gain, 1), 0)
        if random.random() < 0.6:
            x, y = random.integers(side, size=2)
            grain = self._grain[y : y + side, x : x + side]
            dark = cv2.addWeighted(
                dark, 1, grain, 25 * random.random() ** 2, random.uniform(-8, 10), dtype=cv2.CV_8U
            )
        return dark

    def _ruling(self) -> np.ndarray:
        random, side = self._random, self._side
        across, down = np.zeros((2, side, side), np.uint8)
        pitch, slant = random.uniform(14, 45), int(random.normal(0, 5))
        for at in np.arange(-random.uniform(0, pitch), side + pitch, pitch).astype(int).tolist():
            cv2.line(across, (0, at), (side, at + slant), 255, 1, cv2.LINE_AA)
            cv2.line(down, (at, 0), (at - slant, side), 255, 1, cv2.LINE_AA)
        return across if random.random() < 0.25 else cv2.max(across, down)


class MosaicMaker(SheetMaker):
    """Tiles sheets with crops. Windows that straddle tiles teach the net to reject a badly placed object.

    `backgrounds` hold no object at any size, and are searched for hard negatives.
    """

    def __init__(
        self,
        positives: Sequence[tuple[np.ndarray, int]],
        negatives: Sequence[np.ndarray],
        backgrounds: Sequence[Page],
        side_px: int,
        seed: int,
    ) -> None:
        super().__init__(backgrounds, side_px, seed)

        def versions(grey: np.ndarray) -> list[np.ndarray]:
            return [darkness(grey, (size, size)) for size in (WINDOW_PX, WINDOW_PX * 3 // 2)]

        self._positives = [(dark, label) for grey, label in positives for dark in versions(grey)]
        self._negatives = [dark for grey in negatives for dark in versions(grey)]
        self._made = 0

    def make(self) -> Sheet:
        self._made += 1
        if self._made % 4 == 0:
            return super().make()
        random, turned = self._random, bool(self._random.random() < 0.5)
        pixels = np.zeros((self._side,) * 2, np.uint8)
        boxes, labels = [], []
        for y, x in np.ndindex((self._side // WINDOW_PX,) * 2):
            corner = np.array([x, y]) * WINDOW_PX
            is_positive = random.random() < 0.4
            scale = np.exp(random.uniform(-0.2, 0.2) if is_positive else random.uniform(-0.3, 0.5))
            shift = random.uniform(-1, 1, 2) * (4.5 if is_positive else 8)
            if is_positive:
                dark, label = self._positives[random.integers(len(self._positives))]
                boxes.append([*(corner + shift + WINDOW_PX * (1 - scale) / 2), *[WINDOW_PX * scale] * 2])
                labels.append(label)
            else:
                dark = self._negatives[random.integers(len(self._negatives))]
            turn = turned if is_positive else bool(random.random() < 0.7)
            linear = self._distortion(scale * WINDOW_PX / len(dark), turn, mirror_only=is_positive)
            matrix = np.c_[linear, (WINDOW_PX - 1) / 2 + shift - linear.sum(axis=1) * (len(dark) - 1) / 2]
            tile = cv2.warpAffine(dark, matrix, (WINDOW_PX,) * 2, borderMode=cv2.BORDER_REPLICATE)
            pixels[corner[1] : corner[1] + WINDOW_PX, corner[0] : corner[0] + WINDOW_PX] = tile
        return Sheet(
            Page(self._wear(pixels, ruled=False), np.reshape(boxes, (-1, 4)), np.array(labels, int)), turned
        )


def collages(negatives: Sequence[np.ndarray], seed: int, side_px: int = 480) -> list[Page]:
    """Packs small negatives into pages, each at several sizes, so that a sheet cut from one is full."""
    random, pages = np.random.default_rng(seed), []
    for tile_px in (40, 60, 80, 120):
        across = side_px // tile_px
        order = random.permutation(len(negatives))[: 40 * across**2]
        for first in range(0, len(order), across**2):
            chosen = np.resize(order[first : first + across**2], (across, across))
            pages.append(
                Page(np.block([[darkness(negatives[n], (tile_px,) * 2) for n in row] for row in chosen]))
            )
    return pages
