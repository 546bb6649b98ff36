"""Readings from live sensors, which come in any unit and sometimes not at all."""

import math
from typing import Final

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.compiler import Part, kernel


class Sensors(Part):
    """A missing reading (NaN) repeats the last. Statistics include the present row, and nothing later."""

    seen: Floats
    mean: Floats
    squares: Floats  # summed about the mean
    last: Floats
    standardize: Final[bool]

    @classmethod
    def fresh(cls, count: int, standardize: bool) -> "Sensors":
        return cls(np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count), standardize)

    def take(self, i: int, reading: float) -> None:
        if not math.isnan(reading):
            self.seen[i] += 1.0
            gap = reading - self.mean[i]
            self.mean[i] += gap / self.seen[i]
            self.squares[i] += gap * (reading - self.mean[i])
            self.last[i] = reading

    @kernel
    def clean(self, readings: Floats, cleaned: Floats) -> None:
        for row in range(len(readings)):
            for i in range(len(self.last)):
                self.take(i, readings[row, i])
                cleaned[row, i] = self.last[i]
                if self.standardize:
                    deviation = math.sqrt(self.squares[i] / max(self.seen[i], 1.0))
                    cleaned[row, i] = (self.last[i] - self.mean[i]) / deviation if deviation > 0.0 else 0.0
