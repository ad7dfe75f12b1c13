"""From many float values to a few bytes: PCA, the ITQ rotation (Gong and Lazebnik, 2011) and scaling."""

import numpy as np

_ITQ_ROUNDS = 100


def fit_projection(values: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix and an offset, so that `values @ matrix + offset` spans 0 to 256, as in the paper."""
    mean = values.mean(axis=0, dtype=np.float64)
    matrix = principal_axes(values - mean, dimensions)
    matrix = matrix @ itq_rotation((values - mean) @ matrix)
    projected = (values - mean) @ matrix
    scale = 256 / max(np.ptp(projected), 1e-9)
    return matrix * scale, -(mean @ matrix + projected.min()) * scale


def to_levels(projected: np.ndarray, bits: int) -> np.ndarray:
    """Cuts the span from 0 to 256 into 2^bits equal steps."""
    return np.floor(projected / 2 ** (8 - bits)).clip(0, 2**bits - 1)


def principal_axes(centred: np.ndarray, dimensions: int) -> np.ndarray:
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :dimensions]


def itq_rotation(centred: np.ndarray) -> np.ndarray:
    """Turns the points towards the corners of a cube, which gives every axis about the same spread."""
    size = centred.shape[1]
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    for _ in range(_ITQ_ROUNDS):
        left, _, right = np.linalg.svd(centred.T @ np.sign(centred @ rotation))
        rotation, previous = left @ right, rotation
        if np.array_equal(rotation, previous):
            break
    return rotation
