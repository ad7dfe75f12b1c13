"""Brings HDR video, as phones and UHD broadcasts make it, to the ordinary colours that the models know.

The curves are those of ITU-R BT.2100, and white is 203 cd/m², as BT.2408 has it.
"""

import cv2
import numpy as np

_PQ, _HLG = 16, 18
"""FFmpeg's AVColorTransferCharacteristic."""

_WHITE_NITS = 203
_KNEE, _PEAK = 0.8, 2.0
"""In whites. Light between the two is squeezed in below white, so that highlights keep some detail."""
_BT2020_TO_709 = np.array(  # in BGR order
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]], np.float32
)
_SIGNAL = np.linspace(0, 1, 256, dtype=np.float32)


def _pq_nits() -> np.ndarray:
    root = _SIGNAL ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578)


def _hlg_nits() -> np.ndarray:
    bright = (np.exp((_SIGNAL - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(_SIGNAL <= 0.5, _SIGNAL**2 / 3, bright) ** 1.2


def _ordinary_levels() -> np.ndarray:
    """Indexed by the square root of the light, which leaves the shadows enough steps."""
    light, room = _PEAK * _SIGNAL**2, 1 - _KNEE
    squeezed = np.where(light < _KNEE, light, 1 - room * np.exp((_KNEE - light) / room))
    return np.rint(255 * squeezed ** (1 / 2.4)).astype(np.uint8)


_LIGHT = {_PQ: _pq_nits() / _WHITE_NITS, _HLG: _hlg_nits() / _WHITE_NITS}
_LEVELS = _ordinary_levels()


def in_ordinary_colours(bgr: np.ndarray, transfer: int) -> np.ndarray:
    """A picture with any other transfer curve is returned as it is."""
    if transfer not in _LIGHT:
        return bgr
    light = np.maximum(cv2.transform(cv2.LUT(bgr, _LIGHT[transfer]), _BT2020_TO_709), 0)
    return cv2.LUT(cv2.convertScaleAbs(np.sqrt(light), alpha=255 / _PEAK**0.5), _LEVELS)
