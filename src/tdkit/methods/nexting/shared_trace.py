"""Weights for many predictions that share one trace."""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Floats, Ints, zeros
from tdkit.core.compiler import Part, vectorised
from tdkit.engine.weights.vectors import add_scaled
from tdkit.features.encoders import active


class SharedTrace(Part):
    """Lazy, as `LazyTrace` is, with a gain for each prediction: the weights are w + z gainᵀ.

    So a step touches only the rows of the features that are on.
    """

    w: Floats  # [features, predictions]
    z: Floats
    gain: Floats
    live: Ints  # where z is not 0
    sparse: Final[bool]
    count: int = 0
    scale: float = 1.0
    age: int = 0

    @classmethod
    def zero(cls, features: int, predictions: int, sparse: bool) -> "SharedTrace":
        w = zeros("The table of weights", features, predictions)
        return cls(w, np.zeros(features), np.zeros(predictions), np.zeros(features, np.int64), sparse)

    def entry(self, listed: Any, k: int) -> tuple[int, float]:
        """A feature and its value."""
        return (int(listed[k]), 1.0) if self.sparse else (k, float(listed[k]))

    def row(self, listed: Any, k: int) -> tuple[float, Floats]:
        """A feature's value and weights. Past the last feature, the value is 0."""
        feature, value = self.entry(listed, min(k, len(listed) - 1))
        return value * (k < len(listed)), self.w[feature]

    @vectorised
    def predict(self, x: Any, values: Floats) -> None:
        listed = active(x)
        values[:] = 0.0
        for k in range(0, len(listed), 4):  # memory is read faster from several rows at once
            (a, wa), (b, wb) = self.row(listed, k), self.row(listed, k + 1)
            (c, wc), (d, wd) = self.row(listed, k + 2), self.row(listed, k + 3)
            for i in range(len(values)):
                values[i] += a * wa[i] + b * wb[i] + c * wc[i] + d * wd[i]
        add_scaled(values, self.trace_at(x, 0) / self.scale, self.gain)

    def trace_at(self, x: Any, column: int) -> float:
        listed, total = active(x), 0.0
        for k in range(len(listed)):
            feature, value = self.entry(listed, k)
            total += value * self.z[feature]
        return self.scale * total

    def norm(self, x: Any) -> float:
        listed, total = active(x), 0.0
        for k in range(len(listed)):
            total += self.entry(listed, k)[1] ** 2
        return total

    def apply(self, factor: float, amounts: Floats) -> None:
        """w += factor z amountsᵀ"""
        add_scaled(self.gain, factor * self.scale, amounts)

    def mark(self, x: Any, decay: float) -> None:
        """z = decay z + x"""
        self.scale *= decay
        self.age += 1
        if self.scale < 1e-5 or self.age > 256 + self.count:
            self.settle()
        listed = active(x)
        for k in range(len(listed)):
            feature, value = self.entry(listed, k)
            if self.z[feature] == 0.0:
                self.live[self.count] = feature
                self.count += 1
            total = self.z[feature] + value / self.scale
            self.z[feature] = total if total != 0.0 else 1e-300  # 0 would be listed twice
            if self.age > 0:  # just after settling, the gain is 0
                add_scaled(self.w[feature], -value / self.scale, self.gain)

    def settle(self) -> None:
        kept = 0
        for feature in self.live[: self.count]:
            add_scaled(self.w[feature], self.z[feature], self.gain)
            left = self.scale * self.z[feature]
            alive = abs(left) > (1e-16 if self.sparse else 1e-150)
            self.z[feature], self.live[kept] = left * alive, feature
            kept += alive
        self.gain[:] = 0.0
        self.count, self.scale, self.age = kept, 1.0, 0

    def read(self) -> Floats:
        return self.w + np.outer(self.z, self.gain)

    def consistent(self) -> bool:
        return self.count >= 0 and np.array_equal(np.sort(self.live[: self.count]), np.flatnonzero(self.z))
