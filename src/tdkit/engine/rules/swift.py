"""SwiftTD (Javed, Sharifnassab and Sutton 2024): what `alpha="swift"` makes of `td.TD`.

It is true online TD(λ) with three additions. Each feature's step size follows the gradient of the error with
respect to its logarithm. The share of an error that one update corrects is bounded. And whenever that bound
is needed, the step sizes of the features that are on shrink.
"""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.core.compiler import Part, Scratch, inline, vectorised
from tdkit.engine.rules.base import Moment, Rule
from tdkit.features.encoders import active

# The rows of the table of what is known about each feature.
ALPHA, TRACE, META_TRACE, SENSITIVITY, H, NEXT_H, CHANGE = range(7)


@inline
@vectorised
def _exp(x: float) -> float:
    """A series and eight squarings, which vectorise as the library's does not. Good to 1e-6 at worst."""
    x = min(max(x, -30.0), 30.0) / 256.0
    y = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(8):
        y *= y
    return y


@inline
def _flushed(x: float) -> float:
    return x if abs(x) > 1e-150 else 0.0  # subnormal numbers are slow


class Everything(Part):
    """The features that have a trace, a column of `table` each. With dense features, that is all of them."""

    table: Floats

    def align(self, x: Any) -> Any:
        """`x` as a vector over the columns in use."""
        return x

    def apply(self, weights: Any, x: Any) -> None:
        weights.add(self.table[CHANGE], 0, 1.0)

    def restart(self) -> None:
        """All sensitivities have been reset."""

    def clear(self) -> None:
        for row in (TRACE, META_TRACE, SENSITIVITY, CHANGE):
            self.table[row, :] = 0.0


class Recent(Everything):
    """Sparse features have a column only until their trace has faded, so a step does not visit them all."""

    resting: Floats  # [features, (α, h, next h, the restarts when it left)]
    columns: Ints  # of each feature, or -1
    features: Ints  # of each column
    last_on: Ints
    aligned: Scratch
    memory: Final[int]  # the steps in which a trace fades
    count: int = 0
    steps: int = 0
    restarts: int = 0

    def align(self, x: Any) -> Any:
        self.steps += 1
        if self.steps % 16 == 0:
            self.retire(self.steps - self.memory)
        for feature in active(x):
            if self.columns[feature] < 0:
                self.admit(feature)
            self.aligned[self.columns[feature]] += 1.0
            self.last_on[self.columns[feature]] = self.steps
        return self.aligned[: self.count]

    def admit(self, feature: int) -> None:
        column, table, rest = self.count, self.table, self.resting[feature]
        self.columns[feature], self.features[column], self.count = column, feature, column + 1
        kept = rest[3] == self.restarts
        table[:, column] = 0.0
        table[ALPHA, column], table[H, column], table[NEXT_H, column] = (
            rest[0],
            kept * rest[1],
            kept * rest[2],
        )

    def retire(self, before: int) -> None:
        table = self.table
        for column in range(self.count - 1, -1, -1):
            if self.last_on[column] < before:
                last, feature = self.count - 1, self.features[column]
                rest = self.resting[feature]
                rest[0], rest[1], rest[2] = table[ALPHA, column], table[H, column], table[NEXT_H, column]
                rest[3] = self.restarts
                for row in range(len(table)):
                    table[row, column] = table[row, last]
                self.features[column], self.last_on[column] = self.features[last], self.last_on[last]
                self.columns[self.features[column]] = column
                self.columns[feature], self.count = -1, last

    def apply(self, weights: Any, x: Any) -> None:
        for column in range(self.count):
            weights.w[np.uint64(self.features[column]), 0] += self.table[CHANGE, column]
        for feature in active(x):
            self.aligned[self.columns[feature]] = 0.0

    def restart(self) -> None:
        self.restarts += 1

    def clear(self) -> None:
        self.retire(self.steps + 1)

    def consistent(self) -> bool:
        held, listed = np.flatnonzero(self.columns >= 0), self.features[: max(self.count, 0)]
        matched = len(listed) == self.count and np.array_equal(held, np.sort(listed))
        return matched and np.array_equal(self.columns[listed], np.arange(self.count))


class Adaptive(Rule):
    traced: Everything
    gamma: Final[float]
    decay: Final[float]  # γλ
    meta: Final[float]
    bound: Final[float]
    floor: Final[float]
    log_shrink: Final[float]

    def spans_steps(self) -> bool:
        return self.decay > 0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        ahead = 0.0 if terminated else self.weights.value(after.x, 0)
        error = reward + self.gamma * ahead - self.weights.value(now.x, 0)
        x = self.traced.align(now.x)
        reach, overlap, drift = self.measure(x)
        if reach > self.bound:
            self.traced.restart()
        self.learn(x, error, reach, overlap, drift)
        self.traced.apply(self.weights, now.x)
        return error

    @vectorised
    def measure(self, x: Floats) -> tuple[float, float, float]:
        """The share of an error that a step would correct, z·x, and the last update's effect on V(x)."""
        table, reach, overlap, drift = self.traced.table, 0.0, 0.0, 0.0
        for i in range(len(x)):
            reach += table[ALPHA, i] * x[i] * x[i]
            overlap += table[TRACE, i] * x[i]
            drift += table[CHANGE, i] * x[i]
        return reach, overlap, drift

    @vectorised
    def learn(self, x: Floats, error: float, reach: float, overlap: float, drift: float) -> None:
        """One pass marks the traces with x, updates from the error, and decays the traces.

        h estimates a weight's derivative by its log step size.
        """
        table, decay, floor, bound = self.traced.table, self.decay, self.floor, self.bound
        over = reach > bound
        share, kept, shrink = (bound / reach, 0.0, self.log_shrink) if over else (1.0, 1.0, 0.0)
        delta, push = error + drift, self.meta * error
        for i in range(len(x)):
            alpha, older_h, h = table[ALPHA, i], table[H, i], table[NEXT_H, i]
            mark = share * alpha * x[i]
            z = table[TRACE, i] + mark * (1.0 - overlap)
            p = table[META_TRACE, i] + older_h * x[i]
            z_bar = kept * (table[SENSITIVITY, i] + mark * (1.0 - overlap - table[SENSITIVITY, i] * x[i]))
            marked_h = kept * (h - x[i] * (older_h * (z - mark) + h * mark))
            if over:
                alpha *= _exp(shrink * x[i] * x[i])
            table[CHANGE, i] = delta * z - mark * drift
            table[ALPHA, i] = min(max(alpha * _exp(push * p / alpha), floor), bound)
            table[H, i], table[NEXT_H, i] = kept * h, marked_h + delta * z_bar - mark * drift
            table[TRACE, i], table[META_TRACE, i] = _flushed(decay * z), _flushed(decay * p)
            table[SENSITIVITY, i] = _flushed(decay * z_bar)

    def finish(self, terminated: bool, last: Moment) -> float:
        self.traced.clear()
        return 0.0
