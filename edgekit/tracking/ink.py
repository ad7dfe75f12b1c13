"""Tells whether a patch of a frame still shows the same line of text.

An overlay's strokes keep their place and their brightness, whatever the picture behind them does. So a line
is remembered as its ink: the thin, bright ridges inside its box. In a later frame, ink is *lost* where it has
turned dark, and *gained* where a new ridge as bright as the ink has appeared. Enough of either within one
character's width is an edit. The margins beside the line show how much of that the background explains.

Patches here are grey, with the line running across them.
"""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np

MIN_CONTRAST = 14
"""Grey levels. Fainter strokes cannot be told from compression noise."""
MIN_PRESENCE = 0.14
"""The share of its contrast down to which a fading line counts as showing."""
EDIT_SHARE = 0.13
"""The share of a character's ink that makes an edit. Turning a 6 into an 8 moves about a fifth."""


class Verdict(Enum):
    SAME = "same"
    EDITED = "edited"
    GONE = "gone"


@dataclass(frozen=True)
class Layout:
    """Where the line lies in its patches."""

    rows: slice
    columns: slice

    @property
    def height(self) -> int:
        return int(self.rows.stop - self.rows.start)


def _above(image: np.ndarray, level: float) -> np.ndarray:
    return cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1]


def _mean(image: np.ndarray, mask: np.ndarray) -> float:
    return cv2.mean(image, mask)[0]


def _column_sums(image: np.ndarray) -> np.ndarray:
    return cv2.reduce(image, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[0]


class Strokes:
    """The light strokes of a line or, with `dark`, its dark ones."""

    def __init__(self, patch: np.ndarray, layout: Layout, *, dark: bool) -> None:
        self.dark = dark
        self._layout = layout
        side = max(5, round(0.4 * layout.height)) | 1
        self._kernel = np.ones((side, side), np.uint8)
        self._window = np.ones(max(3, round(0.75 * layout.height)), np.float32)
        self._reference, self.ridges = self.ridges_of(patch)
        box = layout.rows, layout.columns
        self.contrast = float(np.percentile(self.ridges[box], 96))
        level = float(np.median(self._reference[box][self.ridges[box] >= 0.8 * self.contrast]))
        self._bright = level - 0.3 * self.contrast
        self._step = max(0.35 * self.contrast, MIN_CONTRAST)

        self.mask = np.zeros_like(patch)
        self.mask[box] = (
            _above(self.ridges, 0.45 * self.contrast) & _above(self._reference, level - 0.5 * self.contrast)
        )[box]
        self._around = cv2.dilate(self.mask, np.ones((5, 5), np.uint8)) & ~_above(
            self.ridges, 0.25 * self.contrast
        )
        self._blank = ~self.mask
        self._was_bright = _above(self._reference, self._bright)
        self._area = cv2.countNonZero(self.mask)
        self.strength = _mean(self.ridges, self.mask)
        self._relief = self.strength - _mean(self.ridges, self._around)
        ink = np.convolve(_column_sums(self.mask), self._window, "same")
        self._character_ink = max(float(np.percentile(ink[layout.columns], 70)), 255 * 30)
        self._margin = np.full_like(patch, 255)
        self._margin[max(0, layout.rows.start - 1) : layout.rows.stop + 1] = 0
        self._margin_area = max(1, cv2.countNonZero(self._margin[:, :1])) * len(self._window) * 255
        # Pixels that keep disagreeing while the line stays are background, and lose their say.
        self._trust = np.full_like(patch, 255)
        self._suspects: np.ndarray | None = None
        self.gain = self.presence = 1.0

    @property
    def usable(self) -> bool:
        return self.contrast >= MIN_CONTRAST and self._area >= 8 and self._relief > 0

    def ridges_of(self, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patch with the strokes bright, and how far each pixel stands above its surroundings."""
        lit = ~patch if self.dark else patch
        return lit, cv2.morphologyEx(lit, cv2.MORPH_TOPHAT, self._kernel)

    def judge(self, patch: np.ndarray) -> Verdict:
        lit, ridges = self.ridges_of(patch)
        strength = _mean(ridges, self.mask)
        self.gain = strength / self.strength
        self.presence = (strength - _mean(ridges, self._around)) / self._relief
        if self.presence < MIN_PRESENCE:
            return Verdict.GONE
        # A fade dims all the ink alike, so only ink that is much fainter than the rest is lost.
        faint = cv2.compare(
            ridges, cv2.convertScaleAbs(self.ridges, alpha=0.4 * min(self.gain, 1)), cv2.CMP_LT
        )
        lost = faint & self.mask & _above(cv2.subtract(self._reference, lit), self._step)
        if cv2.countNonZero(lost) > min(0.45, 0.7 * self.presence) * self._area:
            return Verdict.GONE
        bright = _above(lit, self._bright)
        wrong = lost
        if self.gain < 1.15:
            brighter = _above(cv2.subtract(lit, self._reference), self._step)
            wrong = lost | (bright & brighter & self._blank & _above(ridges, 0.5 * self.contrast))
        changed = _above(cv2.absdiff(lit, self._reference), 0.7 * self._step) & self._margin
        wrong &= ~self._margin

        # An edit stays where it is from frame to frame; something passing behind the line does not.
        suspects = wrong & (self._trust if self._suspects is None else self._suspects)
        edits = np.convolve(_column_sums(suspects), self._window, "same") / self._character_ink
        if edits.max() > EDIT_SHARE:
            stirred = changed & self._trust
            flipped = stirred & (bright ^ self._was_bright)
            excuse = 0.2 * _column_sums(stirred) + 3 * _column_sums(flipped)
            excuse = np.convolve(excuse, self._window, "same")[None] / self._margin_area
            excuse = cv2.dilate(excuse, np.ones((1, len(self._window)), np.uint8))[0]
            if (edits - excuse).max() > EDIT_SHARE:
                self._suspects = suspects
                return Verdict.EDITED
        self._suspects = None
        disagreeing = wrong | changed
        recovered = cv2.add(self._trust, 16)  # type: ignore[call-overload]
        self._trust = cv2.copyTo(self._trust >> 1, disagreeing, recovered)
        return Verdict.SAME


class Ink:
    """A line's strokes, followed from patch to patch in either direction of time."""

    def __init__(self, patch: np.ndarray, layout: Layout) -> None:
        self._layout = layout
        inside = patch[layout.rows, layout.columns]
        low, high = np.percentile(inside, (4, 96))
        outside = np.concatenate([patch[: layout.rows.start], patch[layout.rows.stop :]])[:, layout.columns]
        ground = np.median(outside if outside.size else inside)
        # On a light ground the line may be dark, or light with a dark outline. Time will tell.
        polarities = (False, True) if high - ground < 0.3 * (high - low) else (False,)
        self._learn(patch, polarities)

    def _learn(self, patch: np.ndarray, polarities: tuple[bool, ...]) -> None:
        both = (Strokes(patch, self._layout, dark=dark) for dark in polarities)
        self.strokes = [strokes for strokes in both if strokes.usable]
        self._agreed: np.ndarray | None = patch

    @property
    def strength(self) -> float:
        """How far the strokes stood out in the last patch, in grey levels."""
        return max(strokes.strength * strokes.gain for strokes in self.strokes)

    def shows_in(self, patch: np.ndarray) -> bool:
        quiet = 0.15 * self.strokes[0].contrast
        if self._agreed is not None and cv2.norm(patch, self._agreed, cv2.NORM_INF) < quiet:
            return True
        self._agreed = None
        verdicts = [strokes.judge(patch) for strokes in self.strokes]
        kept = [s for s, verdict in zip(self.strokes, verdicts, strict=True) if verdict is Verdict.SAME]
        if not kept or Verdict.EDITED in verdicts or (len(kept) < len(verdicts) and kept[0].presence < 0.4):
            return False
        self.strokes, self._agreed = kept, patch
        if max(strokes.gain for strokes in kept) >= 1.15:  # it is fading in, or the ground has darkened
            self._learn(patch, tuple(strokes.dark for strokes in kept))
            self.strokes = self.strokes or kept
        return True
