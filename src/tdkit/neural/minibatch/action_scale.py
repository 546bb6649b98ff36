"""From a network's actions, on a scale where a Box runs from -1 to 1, to the Box's own."""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.core.compiler import Part, Scratch
from tdkit.envs.spaces import UNBOUNDED


class ActionScale(Part):
    """A coordinate that lacks a bound keeps the network's scale. Hold this in a `Final` field."""

    middle: Final[Floats]
    radius: Final[Floats]
    low: Final[Floats]
    high: Final[Floats]
    scaled: Scratch

    @classmethod
    def of(cls, box: Any) -> "ActionScale":
        low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
        bounded = np.maximum(abs(low), abs(high)) < UNBOUNDED
        bottom, top = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        middle = np.clip((bottom + top) / 2, low, high)
        return cls(middle=middle, radius=(top - bottom) / 2, low=low, high=high, scaled=np.zeros(len(low)))

    def apply(self, action: Array) -> Floats:
        """One action, scaled and clipped, as a twin takes it. The next call overwrites the result."""
        for i in range(len(self.scaled)):
            self.scaled[i] = min(max(self.middle[i] + self.radius[i] * action[i], self.low[i]), self.high[i])
        return self.scaled

    def elements(self, actions: Array, box: Any) -> Array:
        """Rows of actions, scaled and clipped, each with the Box's shape and type. Python only."""
        scaled = np.minimum(np.maximum(self.middle + self.radius * actions, self.low), self.high)
        return np.asarray(scaled, box.dtype).reshape(-1, *box.shape)
