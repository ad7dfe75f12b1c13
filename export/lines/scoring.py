"""Scores a line detector on labelled pages or crops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from edgekit.boxes import Box, draw_boxes, scale_box
from edgekit.errors import InputError
from edgekit.lines.detector import LineDetector, LineObject
from edgekit.pictures import read_picture
from edgekit_export.lines.examples import IGNORED, Crops, Page
from edgekit_export.matching import Tally, match


@dataclass(frozen=True)
class Errors:
    false: list[tuple[Box, str]]
    missed: list[tuple[Box, str]]

    def draw(self, grey: np.ndarray) -> np.ndarray:
        """False boxes in red, and missed ones in blue."""
        marked = draw_boxes(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), self.false, (0, 0, 230))
        return draw_boxes(marked, self.missed, (230, 90, 0))


class PageScores:
    """Matches at IoU 0.5, one to one and label by label, and pools the pages."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.tallies = {label: Tally() for label in labels}

    def add(self, page: Page, objects: Sequence[LineObject]) -> Errors:
        errors = Errors([], [])
        for number, (label, tally) in enumerate(self.tallies.items()):
            found, truth = [o for o in objects if o.label == label], page.boxes[page.labels == number]
            result = match([o.box for o in found], truth, page.boxes[page.labels == IGNORED])
            tally.add(result)
            errors.false.extend((found[at].box, f"{label} {found[at].score:.2f}") for at in result.false)
            errors.missed.extend(
                (scale_box(truth[at].tolist(), 1, 1), f"missed {label}") for at in result.missed
            )
        return errors

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "objects": tally.hits + tally.missed}
            | {name: round(getattr(tally, name), 4) for name in ("precision", "recall", "f")}
            for label, tally in self.tallies.items()
        ]


def score_crops(
    detector: LineDetector, crops: Crops, labels: Sequence[str], threshold: float | None = None
) -> list[dict[str, Any]]:
    """True positive and true negative rates. The folder `positive` gets the label that fits it best."""
    least = detector.crop_threshold if threshold is None else threshold

    def judged(files: Iterable[str]) -> list[dict[str, float]]:
        return [detector.judge(read_picture(file, grey=True).pixels) for file in files]

    scores = {label: judged(files) for label, files in crops.positives.items()}
    if unnamed := scores.pop("", None):
        best_fit = max(labels, key=lambda name: sum(crop[name] for crop in unnamed))
        scores.setdefault(best_fit, []).extend(unnamed)
    if not set(scores) & set(labels):
        raise InputError(f"no folder is named positive, or after one of the labels: {', '.join(labels)}")
    negatives, results = judged(crops.negatives), []
    for label in (label for label in labels if label in scores):
        others = [*negatives, *(crop for name in scores if name != label for crop in scores[name])]
        results.append(
            {
                "label": label,
                "positives": len(scores[label]),
                "negatives": len(others),
                "true_positive": round(float(np.mean([crop[label] >= least for crop in scores[label]])), 4),
                "true_negative": round(float(np.mean([crop[label] < least for crop in others])), 4),
            }
        )
    return results
