"""Linear weights on real-valued features."""

from typing import Any

from tdkit.core.arrays import Floats
from tdkit.core.compiler import Scratch, inline, rarely, vectorised
from tdkit.engine.weights.base import Traced, Weights
from tdkit.engine.weights.vectors import add_scaled, dot, rescale


class DenseWeights(Weights):
    unrolled = ("outputs",)  # unrolling the features too would stop their loops from being vectorised
    w: Floats  # [columns, features]
    outputs: Scratch

    def value(self, x: Floats, column: int) -> float:
        return dot(self.w[column], x)

    def values(self, x: Floats) -> Floats:
        for column in range(len(self.outputs)):
            self.outputs[column] = self.value(x, column)
        return self.outputs

    @vectorised
    def difference(self, x: Floats, gamma: float, later: Floats) -> float:
        w, total = self.w[0], 0.0
        for i in range(len(w)):
            total += w[i] * (gamma * later[i] - x[i])
        return total

    def add(self, x: Floats, column: int, amount: float) -> None:
        add_scaled(self.w[column], amount, x)

    def add_all(self, x: Floats, amounts: Floats, factor: float) -> None:
        for column in range(len(amounts)):
            self.add(x, column, factor * amounts[column])

    def norm(self, x: Floats) -> float:
        return dot(x, x)

    def shrink(self, factor: float) -> None:
        """w *= factor"""
        for column in range(len(self.outputs)):
            rescale(self.w[column], factor)

    def read(self) -> Floats:
        return self.w.T.copy()

    def write(self, weights: Any) -> None:
        self.w.T[...] = weights


class DenseTrace(Traced, DenseWeights):
    """The trace is `scale` times `z`, so that a decay costs one multiplication."""

    z: Floats
    scale: float = 1.0

    def decay(self, factor: float) -> None:
        self.scale *= factor
        if rarely(not 1e-30 < self.scale < 1e30):
            for column in range(len(self.z)):
                rescale(self.z[column], self.scale)
            self.scale = 1.0

    def mark(self, x: Floats, column: int, amount: float) -> None:
        add_scaled(self.z[column], amount / self.scale, x)

    def apply(self, amount: float) -> None:
        for column in range(len(self.outputs)):
            add_scaled(self.w[column], amount * self.scale, self.z[column])

    def credit(self, x: Floats, column: int, decay: float, mark: float, amount: float) -> None:
        """The three steps in one pass."""
        self.decay(decay)
        # Outside the vectorised loop, where the compiler would be free to divide each feature by the scale.
        mark, amount = mark / self.scale, amount * self.scale
        for other in range(len(self.outputs)):
            if other == column:
                _mark_and_apply(self.w[other], self.z[other], x, mark, amount)
            else:
                add_scaled(self.w[other], amount, self.z[other])

    def trace_at(self, x: Floats, column: int) -> float:
        return self.scale * dot(self.z[column], x)

    def forget(self) -> None:
        self.decay(0.0)


@inline
@vectorised
def _mark_and_apply(w: Floats, z: Floats, x: Floats, mark: float, amount: float) -> None:
    for i in range(len(w)):
        z[i] = marked = z[i] + mark * x[i]
        w[i] += amount * marked
