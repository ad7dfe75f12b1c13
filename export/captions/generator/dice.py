"""Seeded random choices, in the forms that the generator keeps needing."""

import colorsys
import math
import random
from collections.abc import Mapping
from typing import TypeVar

import cv2
import numpy as np

Key = TypeVar("Key")
Colour = tuple[float, float, float]
"""BGR, 0 to 255."""


def luma(colour: Colour) -> float:
    return 0.114 * colour[0] + 0.587 * colour[1] + 0.299 * colour[2]


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def scale(self, low: float, high: float) -> float:
        """Uniform in the logarithm: as likely to double as to halve."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def weighted(self, weights: Mapping[Key, float]) -> Key:
        return self.choices(list(weights), list(weights.values()))[0]

    def array(self, *shape: int) -> np.ndarray:
        return np.random.default_rng(self.getrandbits(32)).random(shape, dtype=np.float32)

    def field(self, width: int, height: int, cells: int) -> np.ndarray:
        """Smooth noise of about 0 to 1, with `cells` bumps each way."""
        return cv2.resize(self.array(cells, cells), (width, height), interpolation=cv2.INTER_CUBIC)

    def colour(
        self, saturation: tuple[float, float] = (0, 1), value: tuple[float, float] = (0, 1), hue: float = -1
    ) -> Colour:
        hue = self.random() if hue < 0 else hue
        red, green, blue = colorsys.hsv_to_rgb(hue, self.uniform(*saturation), self.uniform(*value))
        return 255 * blue, 255 * green, 255 * red

    def light(self) -> Colour:
        if self.chance(0.62):
            return self.colour((0, 0.05), (0.86, 1))
        if self.chance(0.5):
            return self.colour((0.45, 1), (0.85, 1), hue=self.uniform(0.11, 0.18))
        return self.colour((0.1, 0.6), (0.9, 1))

    def dark(self) -> Colour:
        return self.colour((0, 0.3), (0, 0.16)) if self.chance(0.6) else self.colour((0.6, 1), (0.15, 0.6))

    def vivid(self) -> Colour:
        return self.colour((0.6, 1), (0.6, 1))

    def any_colour(self) -> Colour:
        return self.choice([self.light, self.dark, self.vivid])()

    def against(self, ground: Colour, least_contrast: float = 80) -> Colour:
        """A colour that can be read on `ground`."""
        for _ in range(12):
            colour = self.vivid() if self.chance(0.15) else self.choice([self.light, self.dark])()
            if abs(luma(colour) - luma(ground)) >= least_contrast:
                return colour
        return (0, 0, 0) if luma(ground) > 128 else (255, 255, 255)
