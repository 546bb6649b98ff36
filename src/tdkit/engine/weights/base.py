"""The interface that rules are written against."""

from typing import Any

from tdkit.core.arrays import Array, Floats
from tdkit.core.compiler import Part


class Weights(Part):
    """Predictions from features `x`, in columns: one for V, or one for each action.

    Below, ∇ is the gradient of a prediction (for linear weights, `x` in that column) and z is the trace.
    This base has no trace: z is the latest mark alone.
    """

    def value(self, x: Any, column: int) -> float:
        """One column's prediction."""
        raise NotImplementedError

    def values(self, x: Any) -> Floats:
        """Every column's prediction. The next call may overwrite the array; do not write to it."""
        raise NotImplementedError

    def values_at_once(self, observations: Array) -> Floats | None:
        """`values` for observations that have been read, if that is quicker than row by row. Python only."""
        return None

    def difference(self, x: Any, gamma: float, later: Any) -> float:
        """γ V(later) - V(x), in the first column."""
        return gamma * self.value(later, 0) - self.value(x, 0)

    def add(self, x: Any, column: int, amount: float) -> None:
        """w += amount ∇"""
        raise NotImplementedError

    def credit(self, x: Any, column: int, decay: float, mark: float, amount: float) -> None:
        """z = decay z + mark ∇, and then w += amount z."""
        self.add(x, column, mark * amount)

    def trace_at(self, x: Any, column: int) -> float:
        """z·∇"""
        return 0.0

    def norm(self, x: Any) -> float:
        """‖x‖²"""
        raise NotImplementedError

    def observe(self, x: Any, reward: float, ended: bool) -> None:
        """Told of each step once, before it is learned from. Networks keep their statistics here."""

    def forget(self) -> None:
        """z = 0"""

    def commit(self, share: float) -> None:
        """The episode is over: apply this share of any changes that were held back."""

    def read(self) -> Floats:
        """A copy of the weights, as [features, columns]. Python only."""
        raise NotImplementedError

    def write(self, weights: Any) -> None:
        """Set the weights from anything that broadcasts to [features, columns]. Python only."""
        raise NotImplementedError


class Traced(Part):
    """What weights with a trace add. `credit` is these steps in order; a rule may also take them apart."""

    def decay(self, factor: float) -> None:
        raise NotImplementedError

    def mark(self, x: Any, column: int, amount: float) -> None:
        raise NotImplementedError

    def mark_all(self, x: Any, amounts: Floats) -> None:
        for column in range(len(amounts)):
            self.mark(x, column, amounts[column])

    def apply(self, amount: float) -> None:
        raise NotImplementedError

    def credit(self, x: Any, column: int, decay: float, mark: float, amount: float) -> None:
        self.decay(decay)
        self.mark(x, column, mark)
        self.apply(amount)
