"""Input and output of the default detectors: small networks that slide over a page's HBOP cells.

A net takes rows × columns × 12 bytes: for each cell of 4 px, its eight direction counts and the ink density
of its quarters. For every 8 px and each of the design's sizes it gives a logit per label, then a box.
"""

import cv2
import numpy as np

from edgekit.boxes import ious
from edgekit.lines.design import MAX_OBJECTS, Design, Finds
from edgekit.lines.hbop import DIRECTIONS, Voter

CELL_PX, STRIDE_PX = 4, 8
CHANNELS = DIRECTIONS + 4
VOTE_WEIGHT = 32
"""Brings counts to the range of the densities, since int8 layers have one scale for all channels."""
PAGE_STEP_PX = 32
"""A page net's input is a multiple of its coarsest stride."""
WINDOW_PX = 40
BOX_CODING = np.array([8, 8, 4, 4], np.float32)
"""A box is its centre's offset in units of the size, and the logs of its sides over the size, times these."""
SMALLEST_PX, LARGEST_PX = 12, 220
"""What a page net finds on one level of the pyramid."""

_SAME_OBJECT_IOU = 0.45
_MAX_CANDIDATES = 20_000


def cell_features(voter: Voter, dark: np.ndarray) -> np.ndarray:
    """Takes a `darkness` picture whose sides are multiples of 4."""
    features = voter.count(dark, CELL_PX, CHANNELS)
    cv2.convertScaleAbs(features.reshape(len(features), -1), features.reshape(len(features), -1), VOTE_WEIGHT)
    # Two neighbouring densities move as one 16-bit word.
    pairs, words = cv2.resize(dark, None, fx=0.5, fy=0.5).view(np.uint16), features.view(np.uint16)
    words[..., -2], words[..., -1] = pairs[::2], pairs[1::2]
    return features


def first_centre_px(design: Design) -> float:
    """Where the first output looks. A window net is not padded, so it sees nothing outside its window."""
    return (WINDOW_PX if design.method == "window-net" else STRIDE_PX) / 2


def framed(dark: np.ndarray, design: Design) -> tuple[np.ndarray, int]:
    """Lays the picture on paper of a size that the net takes. Also returns the margin at the top left."""
    margin, least = (STRIDE_PX, 2 * PAGE_STEP_PX) if design.method == "window-net" else (0, PAGE_STEP_PX)
    below, right = (
        max(least - side - margin, margin + -(side + 2 * margin) % PAGE_STEP_PX) for side in dark.shape
    )
    return cv2.copyMakeBorder(dark, margin, below, margin, right, cv2.BORDER_CONSTANT, value=0), margin


def decode(output: np.ndarray, design: Design, threshold: float) -> Finds:
    """Every place whose best label scores at least `threshold`."""
    count = len(design.labels)
    places = output.reshape(-1, count + 4)
    is_logit = np.arange(output.shape[2]) % (count + 4) < count
    least = np.where(is_logit, np.log(threshold / (1 - threshold)), np.inf).astype(np.float32)
    chosen = np.unique(np.flatnonzero(output >= least) // (count + 4))
    rows, columns, bands = np.unravel_index(chosen, (*output.shape[:2], len(design.sizes_px)))
    logits, coded = places[chosen, :count], places[chosen, count:] / BOX_CODING
    sizes = np.array(design.sizes_px)[bands, None]
    centres = np.c_[columns, rows] * STRIDE_PX + first_centre_px(design) + coded[:, :2] * sizes
    sides = np.exp(coded[:, 2:]) * sizes
    return Finds(
        np.c_[centres - sides / 2, sides], 1 / (1 + np.exp(-logits.max(axis=1))), logits.argmax(axis=1)
    )


def merge(finds: Finds, threshold: float) -> Finds:
    """One box for each object that reaches `threshold`: the weighted mean of all that agree with its best."""
    order = np.argsort(-finds.scores, kind="stable")[:_MAX_CANDIDATES]
    boxes, scores, labels = (part[order] for part in finds)
    left = np.ones(len(order), bool)
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    xs, ys = np.ascontiguousarray(centres.T)
    best, means = [], []
    for index in np.flatnonzero(scores >= threshold):
        if not left[index]:
            continue
        width, height = boxes[index, 2:]
        near = np.flatnonzero(left & (abs(xs - xs[index]) < width) & (abs(ys - ys[index]) < height))
        overlaps = ious(boxes[index], boxes[near])[0]
        left[near[overlaps > _SAME_OBJECT_IOU]] = False
        agreeing = near[(overlaps > 0.6) & (labels[near] == labels[index])]
        best.append(index)
        means.append(scores[agreeing] ** 2 @ boxes[agreeing] / (scores[agreeing] ** 2).sum())
        if len(best) == MAX_OBJECTS:
            break
    return Finds(np.reshape(means, (-1, 4)), scores[best], labels[best])
