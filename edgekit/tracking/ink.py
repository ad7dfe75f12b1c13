"""Tells whether a patch of a frame still shows the same line of text.

An overlay's edges keep their place and their direction, whatever the picture behind them does. So a line is
remembered as its edges, and is *gone* when few of them still hold. It is *edited* when, from one frame to the
next and within one character's width, edges that had held still vanish, or new ones come and then hold still.
The margins above and below the line show how much of that the picture behind it explains.
"""

from enum import Enum

import cv2
import numpy as np

from edgekit.tracking.edges import Edges, Layout, contrast_of, reached_by

MIN_CONTRAST = 14
"""Grey levels. Fainter edges cannot be told from compression noise."""
MIN_PRESENCE = 0.13
"""The share of its contrast down to which a fading line counts as showing."""
MIN_LIKENESS = 0.45
"""Other words in the same place score about 0.2, and the same ones on a very different ground 0.7."""
EDIT_SHARE = 0.13
"""The share of a character's edges that makes an edit. Turning a 3 into an 8 moves about a fifth."""
# Shares of the line's contrast: what makes an edge, and how much a pixel that jumps or is calm changes.
EDGE, JUMP, CALM = 0.5, 0.35, 0.1


class Verdict(Enum):
    SAME = "same"
    EDITED = "edited"
    """So it seems. The next frames confirm it, or take it back."""
    GONE = "gone"


class Ink:
    """A line's edges, followed from patch to patch in either direction of time."""

    def __init__(self, patch: np.ndarray, layout: Layout) -> None:
        self._layout = layout
        self._window_px = max(3, round(0.75 * layout.height))
        self._margin = np.r_[: max(0, layout.rows.start - 1), layout.rows.stop + 1 : len(patch)]
        self._agreed = patch
        self._unrest = np.zeros_like(patch)
        """How much each pixel has changed lately."""
        self._doubted: np.ndarray | None = None
        """The first patch since the agreed one that looked edited."""
        self._learn(patch)

    def _learn(self, patch: np.ndarray) -> None:
        self.contrast = contrast_of(patch, self._layout)
        self.strength = self.contrast
        """Its contrast in the last patch that showed it."""
        self._edges = Edges(patch, self._layout, EDGE * self.contrast)
        self._trust = np.ones(len(self._edges), np.float32)
        self._character_edges = max(
            30, reached_by(0.3, self._along(self._edges.columns)[self._layout.columns])
        )
        self._calm_level = max(6, int(CALM * self.contrast))

    @property
    def usable(self) -> bool:
        return self.contrast >= MIN_CONTRAST and len(self._edges) >= 12

    @property
    def mask(self) -> np.ndarray:
        """The pixels of the edges that have stayed with the line."""
        mask, trusted = np.zeros_like(self._agreed), self._trust > 0.5
        mask.put(np.r_[self._edges.first[trusted], self._edges.second[trusted]], 255)
        return mask

    def share_in(self, patch: np.ndarray) -> float:
        """How many of its edges another patch has."""
        return float(np.mean(self._edges.held_in(patch) > 0.5))

    def judge(self, patch: np.ndarray) -> Verdict:
        change = cv2.absdiff(patch, self._agreed)
        if change[self._layout.rows].max() <= min(2 * self._calm_level, 0.3 * self.strength):
            self._doubted = None
            self._unrest >>= 1
            return Verdict.SAME
        held = self._edges.held_in(patch)
        gain = reached_by(0.3, held[::3][self._trust[::3] > 0.5])
        held = np.minimum(np.maximum(held, -1), 2)
        capped = np.minimum(held, 1)
        weighted = capped * self._trust
        likeness = weighted.sum() / np.sqrt(self._trust.sum() * (weighted @ capped) + 1e-6)
        if gain < MIN_PRESENCE or likeness < MIN_LIKENESS:
            return Verdict.GONE
        if self._is_edited(patch, change, held):
            self._doubted = patch if self._doubted is None else self._doubted
            return Verdict.EDITED
        self._unrest = cv2.max(change, cv2.convertScaleAbs(self._unrest, alpha=0.6))
        self._agreed, self._doubted, self.strength = patch, None, self.contrast * gain
        if gain > 1.25 and reached_by(0.7, held) > 1.1:  # it is fading in, or the ground has darkened
            self._learn(patch)
        elif gain > 0.6:
            # Edges that fail while the line stays belong to the picture behind it, and lose their say.
            self._trust += np.float32(0.3) * ((held > 0.3) - self._trust)
        return Verdict.SAME

    def _is_edited(self, patch: np.ndarray, change: np.ndarray, held: np.ndarray) -> bool:
        if self._doubted is not None:
            change = cv2.min(change, cv2.absdiff(self._doubted, self._agreed))
        jumped = change > max(int(JUMP * self.contrast), MIN_CONTRAST)
        if np.count_nonzero(jumped[self._layout.rows]) < 0.05 * self._character_edges:
            return False
        calm_before = self._unrest <= self._calm_level
        calm_after = cv2.absdiff(patch, patch if self._doubted is None else self._doubted) <= self._calm_level
        old, new = self._edges, Edges(patch, Layout(self._layout.rows, slice(None)), EDGE * self.contrast)
        was = old.held_in(self._agreed)
        lost = old.touch(jumped & calm_before) & (was > 0.5) & (held < 0.25 * was)
        gained = new.touch(jumped & calm_after) & (new.held_in(self._agreed) < 0.15)
        counts = self._along(old.columns[lost], self._trust[lost]), self._along(new.columns[gained])
        if (counts[0] + counts[1]).max() < EDIT_SHARE * self._character_edges:
            return False
        shares = [
            np.maximum(count / self._character_edges - self._excuse(change, jumped, calm), 0)
            for count, calm in zip(counts, (calm_before, calm_after), strict=True)
        ]
        return bool((shares[0] + shares[1]).max() > EDIT_SHARE)

    def _excuse(self, change: np.ndarray, jumped: np.ndarray, calm: np.ndarray) -> np.ndarray:
        """At each column, the share of a character's edges that the picture behind may have moved."""
        rows, calm = max(1, len(self._margin)), calm[self._margin]
        near = self._summed((jumped[self._margin] & calm).sum(axis=0)) / (rows * self._window_px)
        near = cv2.dilate(near[None], np.ones((1, self._window_px), np.uint8))[0]
        stirred = np.count_nonzero((change[self._margin] > 0.6 * self._calm_level) & calm)
        return 2 * near + 0.3 * stirred / (rows * len(near))

    def _along(self, columns: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return self._summed(np.bincount(columns, weights, self._agreed.shape[1]))

    def _summed(self, values: np.ndarray) -> np.ndarray:
        """Sums over one character's width, at each column."""
        row, window = values.astype(np.float32)[None], (self._window_px, 1)
        return cv2.boxFilter(row, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)[0]
