"""The peer on pages: OpenCV 4's HOG detector, with a linear SVM that learns from the same pages."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgekit.boxes import scale_box
from edgekit.lines.cells import merge
from edgekit.lines.design import Finds
from edgekit.lines.detector import LineObject
from edgekit.lines.ink import resize
from edgekit_export.lines.boosting import are_background, windows_around
from edgekit_export.lines.examples import Page
from edgekit_export.lines.sizing import MARGIN

# Windows of 24 to 96 px hold events and gateways of 20 to 80.
WINDOW_PX, SCALE_STEP, LEVELS = 24, 2 ** (1 / 3), 7
_MINED_PER_PAGE = 60


class HogDetector:
    """Finds one label. Windows are a cell apart."""

    def __init__(self, label: str, cell_px: int) -> None:
        self.label, self._stride = label, (cell_px, cell_px)
        self._hog = cv2.HOGDescriptor(
            (WINDOW_PX,) * 2, (2 * cell_px,) * 2, self._stride, self._stride, 9, 1, -1, 0, 0.2, False, LEVELS
        )

    def scan(self, grey: np.ndarray, least: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The call that is timed: every window above `least`, with its margin, unmerged."""
        boxes, margins = self._hog.detectMultiScale(
            grey, hitThreshold=least, winStride=self._stride, scale=SCALE_STEP, groupThreshold=0
        )
        return np.reshape(boxes, (-1, 4)).astype(int), np.ravel(margins)

    def detect(self, grey: np.ndarray) -> list[LineObject]:
        """Merges as edgekit does, which scores better than OpenCV's grouping."""
        windows, margins = self.scan(grey, -0.5)
        sides = windows[:, 2:] / MARGIN
        boxes = np.c_[windows[:, :2] + (windows[:, 2:] - sides) / 2, sides]
        finds = merge(Finds(boxes, 1 / (1 + np.exp(-margins)), np.zeros(len(boxes), int)), 0)
        return [LineObject(self.label, scale_box(b, 1, 1), s) for b, s in zip(*finds[:2], strict=True)]

    def _describe(self, grey: np.ndarray, windows: np.ndarray, mirrored: bool = False) -> list[np.ndarray]:
        cuts = (
            cv2.getRectSubPix(grey, (s, s), (x + s / 2 - 0.5, y + s / 2 - 0.5))
            for x, y, s in windows.tolist()
        )
        patches = [resize(cut, (WINDOW_PX,) * 2) for cut in cuts]
        patches += [cv2.flip(patch, 1) for patch in patches if mirrored]
        return [self._hog.compute(patch).ravel() for patch in patches]

    def train(self, pages: Sequence[Page], number: int) -> None:
        """Random negatives first, then two rounds of hard ones."""
        random, positives, negatives = np.random.default_rng(0), [], []
        for mining in range(3):
            for page in pages:
                if mining:
                    boxes, margins = self.scan(page.pixels, -0.7)
                    windows = boxes[np.argsort(-margins)[:1000], :3]
                else:
                    around = windows_around(page.boxes[page.labels == number], random)
                    positives += self._describe(page.pixels, around, mirrored=True)
                    corners = random.integers(page.pixels.shape[::-1], size=(100, 2))
                    windows = np.c_[corners, random.integers(WINDOW_PX, 4 * WINDOW_PX, 100)]
                false = windows[are_background(windows, page, number)]
                negatives += self._describe(page.pixels, false[:_MINED_PER_PAGE])
            svm = cv2.ml.SVM_create()
            svm.setKernel(cv2.ml.SVM_LINEAR)
            svm.setC(0.02)
            svm.setTermCriteria((cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 20_000, 1e-2))
            classes = np.repeat(
                np.int32([-1, 1]), (len(positives), len(negatives))
            )  # the first scores above 0
            svm.train(np.array(positives + negatives), cv2.ml.ROW_SAMPLE, classes)
            self._hog.setSVMDetector(np.append(svm.getSupportVectors(), -svm.getDecisionFunction(0)[0]))
