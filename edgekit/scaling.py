"""Scales pictures down quickly. OpenCV's area filter is fast only for halving, and its linear one aliases."""

import cv2
import numpy as np


def halved(image: np.ndarray, width: float, height: float) -> np.ndarray:
    """Halves a picture for as long as it stays at least this large. An odd row or column is dropped."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    return image
