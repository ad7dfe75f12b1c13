"""Weighing colour against line and texture, for models that keep colour in the last bytes of a code."""

import numpy as np

from edgekit.errors import EdgekitError
from edgekit.records import CODE_BYTES

MAX_COLOUR_WEIGHT = 100.0


def byte_weights(colour_bytes: int, colour_weight: float) -> np.ndarray:
    """The factor on each byte's difference. A colour weight of 1 is plain distance, and 0 ignores colour."""
    if not 0 <= colour_weight <= MAX_COLOUR_WEIGHT:
        raise EdgekitError(
            f"the colour weight must be from 0 to {MAX_COLOUR_WEIGHT:g}, not {colour_weight:g}"
        )
    if colour_weight != 1 and not colour_bytes:
        raise EdgekitError("this style model mixes colour into all 48 bytes, so colour cannot be weighted")
    return np.where(np.arange(CODE_BYTES) < CODE_BYTES - colour_bytes, 1.0, colour_weight)
