"""A flat vector of float32 weights, with its gradient and Adam (Kingma and Ba 2015)."""

import math
from collections.abc import Callable
from typing import Any, Final, Self

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.core.compiler import Part, Scratch, kernel, outlined, vectorised
from tdkit.core.compiler.blocks import (
    WIDEST,
    BlockShape,
    aligned_zeros,
    if_above,
    if_below,
    load,
    rough_inverse,
    rough_inverse_root,
    store,
    window,
    zero,
)

BETA1, BETA2 = 0.9, 0.999
_TINY = 1e-30  # a dead unit's moments stop here, as subnormal numbers are slow
_STRIP = BlockShape(1, wide=True)


class Aligned(Part):
    """Base of parts whose float32 vectors stay aligned when they are copied or unpickled."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, value in self._values().items():
            if isinstance(value, np.ndarray) and value.dtype == np.float32 and value.ndim == 1:
                aligned = aligned_zeros(len(value))
                aligned[:] = value
                setattr(self, name, aligned)


class Parameters(Aligned):
    """Add slopes to `gradient`, and call `step`. A weight whose gradient is always 0 never moves."""

    weights: Scratch
    gradient: Scratch
    means: Scratch
    squares: Scratch
    epsilon: Final[float]
    steps: int = 0

    @classmethod
    def zeros(cls, count: int, epsilon: float) -> Self:
        """The vectors are padded to whole blocks."""
        blank = np.zeros(-(-count // WIDEST) * WIDEST, np.float32)
        return cls(weights=blank, gradient=blank, means=blank, squares=blank, epsilon=epsilon)

    @kernel
    @vectorised
    def squared_gradient(self) -> float:
        gradient, total = self.gradient, np.float32(0.0)
        for i in range(len(gradient)):
            total += gradient[i] * gradient[i]
        return float(total)

    @kernel
    @outlined
    def step(self, alpha: float, scale: float) -> None:
        """Take Adam's step on `scale` times the gradient, and clear the gradient."""
        self.steps += 1
        unbiased = math.sqrt(1.0 - BETA2 ** float(self.steps))
        rate, epsilon = alpha * unbiased / (1.0 - BETA1 ** float(self.steps)), self.epsilon * unbiased
        weights, gradient = self._row(self.weights), self._row(self.gradient)
        means, squares = self._row(self.means), self._row(self.squares)
        for i in range(0, len(self.weights), _STRIP.columns):
            slope = scale * load(gradient, 0, i, _STRIP)
            mean = BETA1 * load(means, 0, i, _STRIP) + (1.0 - BETA1) * slope
            mean = if_above(mean, _TINY, mean, if_below(mean, -_TINY, mean, 0.0))
            square = BETA2 * load(squares, 0, i, _STRIP) + (1.0 - BETA2) * slope * slope
            square = if_below(square, _TINY, _TINY, square)
            # A square that has overflowed makes this NaN, so divergence shows in the weights.
            change = rate * mean * rough_inverse(square * rough_inverse_root(square) + epsilon)
            store(weights, 0, i, load(weights, 0, i, _STRIP) - change)
            store(means, 0, i, mean)
            store(squares, 0, i, square)
            store(gradient, 0, i, zero(_STRIP))

    @kernel
    def follow(self, other: Self, share: float) -> None:
        """Move the weights this share of the way to another's."""
        ours, theirs = self._row(self.weights), self._row(other.weights)
        for i in range(0, len(self.weights), _STRIP.columns):
            target = load(theirs, 0, i, _STRIP)
            store(ours, 0, i, target + (1.0 - share) * (load(ours, 0, i, _STRIP) - target))

    def _row(self, vector: Array) -> Array:
        return window(vector, 0, 1, len(vector), 0)

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts the present state back."""
        kept = self.steps, self.weights.copy(), self.means.copy(), self.squares.copy()

        def roll_back() -> None:
            self.steps, self.weights[:], self.means[:], self.squares[:] = kept
            self.gradient[:] = 0.0

        return roll_back

    def state(self, split: Callable[[Array], list[Array]]) -> dict[str, Any]:
        """As `BatchNetwork.state`. `split` gives views of the entries of a vector that are not padding."""
        state: dict[str, Any] = {"steps": self.steps, "means": [], "squares": []}
        for name in saved_names(self.steps):
            state[name] = [view.copy() for view in split(getattr(self, name))]
        return state

    def resume(self, state: dict[str, Any], split: Callable[[Array], list[Array]]) -> None:
        shapes = [view.shape for view in split(self.weights)]
        self.steps = checked_steps(state, shapes, shapes)
        self.gradient[:] = self.means[:] = self.squares[:] = 0.0
        for name in saved_names(self.steps):
            for view, saved in zip(split(getattr(self, name)), state[name], strict=True):
                view[:] = saved


def saved_names(steps: int) -> tuple[str, ...]:
    """Until the first step, the moments are all 0."""
    return ("weights", "means", "squares") if steps else ("weights",)


def checked_steps(state: dict[str, Any], weights: list[Any], moments: list[Any]) -> int:
    """The count of steps in a saved state, which must hold sound arrays of these shapes."""
    steps = checks.integer("The saved count of Adam's steps", state["steps"])
    for name in saved_names(steps):
        ours, saved = weights if name == "weights" else moments, [np.shape(array) for array in state[name]]
        if ours != saved:
            raise ValueError(
                f"network does not fit the saved one, whose arrays have shapes {saved}, not {ours}"
            )
        if not all(isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in state[name]):
            raise ValueError("The saved state is damaged: a network's weights are not arrays of numbers")
        if any(np.isnan(array).any() or (name == "squares" and (array < 0).any()) for array in state[name]):
            raise ValueError(f"The saved state is damaged: a network's {name} are not sound numbers")
    return steps
