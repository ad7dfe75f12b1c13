"""Finds symbols, shapes or eyes in line art."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgekit.boxes import Box, scale_box
from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import EdgekitError, ModelError
from edgekit.lines import cells, windows
from edgekit.lines.design import MAX_PAGE_PX, Design, Finds
from edgekit.lines.hbop import HbopExtractor, Voter
from edgekit.lines.ink import INK_LEVEL, as_grey, darkness, resize


@dataclass(frozen=True, slots=True)
class LineObject:
    """Something found. `box` is `(x, y, width, height)`; `score` is from 0 to 1."""

    label: str
    box: Box
    score: float


class LineDetector:
    """`model` is a shipped name (`circles` or `diagrams`) or a file. Use one detector per thread.

    `page_px` replaces the long side that the model shrinks large pictures to.

    >>> LineDetector("diagrams", threads=1).detect(cv2.imread("page.jpg"))
    [LineObject(label='event', box=(146, 413, 36, 34), score=0.98)]
    """

    def __init__(
        self,
        model: str | Path,
        *,
        backend: str = "auto",
        threads: int | None = None,
        page_px: int | None = None,
    ) -> None:
        self.model = find_model("lines", model)
        card = self.model.card
        try:
            self.design = msgspec.convert(card.preparation, Design)
            self.threshold, self.crop_threshold = card.thresholds["score"], card.thresholds["crop"]
        except (KeyError, msgspec.ValidationError) as error:
            raise ModelError(f"{model}: the card's preparation or thresholds are wrong ({error})") from error
        if page_px is not None:
            if not 64 <= page_px <= MAX_PAGE_PX:
                raise EdgekitError(f"the page size must be 64 to {MAX_PAGE_PX} px, not {page_px}")
            self.design = msgspec.structs.replace(self.design, page_px=page_px)
        self.engine = Engine(self.model, backend=backend, threads=threads)
        self._voter = Voter(self.engine.backend)
        if self.design.method == "paper":
            self._extractor = HbopExtractor(
                cells=self.design.cells, size_px=self.design.crop_px, backend=self.engine.backend
            )

    def detect(
        self, image: np.ndarray, *, threshold: float | None = None, original: tuple[int, int] | None = None
    ) -> list[LineObject]:
        """Returns the objects of a BGR or grey uint8 picture, best first. `threshold` overrides the card's.

        If `image` is a reduced copy, `original` is the width and height that boxes are wanted in.
        """
        grey = as_grey(image)
        width, height = original or grey.shape[::-1]
        threshold = min(max(self.threshold if threshold is None else threshold, 0.01), 0.9999)
        first_scale = self.design.first_scale(width, height)
        found = []
        for scale in self.design.scales(width, height):
            size = self.design.size_at(scale, width, height)
            dark = darkness(grey, size)
            if 2 * size[0] <= grey.shape[1]:  # coarser levels need not go back to the full picture
                grey = resize(grey, size)
            boxes, scores, labels = self._search(dark, threshold / 2)
            # A finer level has seen small things better.
            is_coarse = self.design.method == "page-net" and scale < 0.9 * first_scale
            kept = boxes[:, 2:].max(axis=1) >= (4 * cells.SMALLEST_PX if is_coarse else 0)
            factors = (width / size[0], height / size[1]) * 2
            found.append((boxes[kept] * factors, scores[kept], labels[kept]))
        merged = cells.merge(Finds(*map(np.concatenate, zip(*found, strict=True))), threshold)
        return self._as_objects(merged, width, height)

    def judge(self, crop: np.ndarray) -> dict[str, float]:
        """Each label's score for a crop that shows one object, or none. Compare it with `crop_threshold`."""
        design = self.design
        if design.method == "paper":
            logits = self.engine.run(self._extractor.describe(crop)[None])[0][0]
        else:
            dark = darkness(as_grey(crop), (design.crop_px,) * 2)
            if design.method == "page-net":
                dark = np.pad(dark, (192 - design.crop_px) // 2)
            output = self._run_net(dark)
            middle = slice((len(output) - 1) // 2, len(output) // 2 + 1)
            logits = output[middle, middle].reshape(-1, len(design.labels) + 4)[:, :-4].max(axis=0)
        return dict(zip(design.labels, (0.5 + 0.5 * np.tanh(logits / 2)).tolist(), strict=True))

    def _as_objects(self, finds: Finds, width: int, height: int) -> list[LineObject]:
        """What lies inside the picture, in whole pixels."""
        boxes, scores, labels = finds
        corners = np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]].clip(0, (width, height) * 2)
        inside = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]].tolist()
        return [
            LineObject(self.design.labels[label], scale_box(box, 1, 1), round(score, 3))
            for box, score, label in zip(inside, scores.tolist(), labels, strict=True)
            if min(box[2:]) > 1
        ]

    def _run_net(self, dark: np.ndarray) -> np.ndarray:
        return self.engine.run(cells.cell_features(self._voter, dark)[None])[0][0]

    def _search(self, dark: np.ndarray, least_score: float) -> Finds:
        design = self.design
        if dark.max() <= INK_LEVEL or dark.min() > INK_LEVEL:
            return Finds(np.empty((0, 4)), np.empty(0), np.empty(0, int))
        if design.method != "paper":
            dark, margin = cells.framed(dark, design)
            finds = cells.decode(self._run_net(dark), design, least_score)
            finds.boxes[:, :2] -= margin
            return finds
        integrals = windows.Integrals(self._voter, dark)
        hits = windows.scan(
            integrals, design.sizes_px, lambda batch: self.engine.run(integrals.hbop(batch, design.cells))[0]
        )
        boxes, scores, labels = windows.mean_shift(*hits)
        sides = boxes[:, 2:] * (np.array(design.box_shares)[labels] if design.box_shares else 1)
        return Finds(np.c_[boxes[:, :2] + (boxes[:, 2:] - sides) / 2, sides], scores, labels)
