"""Scales pictures down quickly. OpenCV's area filter is fast only for halving, and its linear one aliases."""

import cv2
import numpy as np


def halved(image: np.ndarray, width: float, height: float) -> np.ndarray:
    """Halves a picture for as long as it stays at least this large. An odd row or column is dropped."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    return image


def resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scales to a width and height without aliasing: it halves, then blends."""
    image = halved(image, *size)
    return image if image.shape[1::-1] == size else cv2.resize(image, size)
