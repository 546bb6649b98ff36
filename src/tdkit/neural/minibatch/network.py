"""What a network that learns from batches must do. Each method's loss is written once, against this."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final, Self

from tdkit.core.arrays import Array
from tdkit.core.compiler import Part


class BatchNetwork(Part):
    """A function of float32 tables, with a gradient and Adam's state. Slopes are derivatives of a loss.

    Hold one in a `Final` field: its state is saved through `state` and `resume`, not by its fields.
    """

    rows: Final[int]
    """The most that one pass takes. Gradients add up, so a longer batch can go through in pieces."""
    outputs: Final[int]

    def forward(self, inputs: Array) -> Array:
        """`[rows, inputs]` to `[rows, outputs]`. The next pass may overwrite the result."""
        raise NotImplementedError

    def predict(self, inputs: Array) -> Array:
        """As `forward`, when no slopes will follow."""
        raise NotImplementedError

    def backward(self, slopes: Array) -> None:
        """Add to the gradient, given the slopes by the outputs of the latest `forward`, which it uses up."""
        raise NotImplementedError

    def input_slopes(self, slopes: Array, result: Array) -> None:
        """As `backward`, but it writes the slopes by the inputs, and leaves the gradient alone."""
        raise NotImplementedError

    def squared_gradient(self) -> float:
        """The gradient's squared length."""
        raise NotImplementedError

    def step(self, alpha: float, scale: float) -> None:
        """Take Adam's step on `scale` times the gradient, and clear the gradient."""
        raise NotImplementedError

    def follow(self, other: Self, share: float) -> None:
        """Move the weights this share of the way to those of a copy. A share of 1 copies them exactly."""
        raise NotImplementedError

    def rescale(self, factor: float, shift: float) -> None:
        """Turn each output y into factor y + shift, if the last layer is known. A module has to learn it."""

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts the present state back. Python only."""
        return partial(self.resume, self.state())

    def state(self) -> dict[str, Any]:
        """A copy: `steps`, and lists of arrays for `weights` and, after a step, `means` and `squares`.

        Python only, like `resume`. `copy.deepcopy` copies a whole network.
        """
        raise NotImplementedError

    def array_counts(self) -> tuple[int, int]:
        """How many arrays `state` gives for the weights and, after a step, for each moment."""
        raise NotImplementedError

    def resume(self, state: dict[str, Any]) -> None:
        """Take up a `state`, and clear the gradient. One that does not fit is refused."""
        raise NotImplementedError
