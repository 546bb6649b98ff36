"""What a differentiable predictor must do, and what the option `network` may be."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits
from tdkit.core.compiler import Part

_MOST_LAYERS = 1000


class Network(Part):
    """Weights w, the latest gradient g and a trace z, all of one length."""

    def forward(self, inputs: Floats) -> Floats:
        """The outputs. The next call may overwrite the array."""
        raise NotImplementedError

    def predict(self, table: Floats) -> Floats:
        """The outputs for many rows of inputs. It leaves the latest `forward` as it was. Python only."""
        raise NotImplementedError

    def backward(self, marks: Floats) -> None:
        """g = the gradient of marks · outputs, at the latest `forward`."""
        raise NotImplementedError

    def mark(self, decay: float, amount: float) -> None:
        """z = decay z + amount g"""
        raise NotImplementedError

    def move(self, along_trace: bool, amount: float) -> None:
        """w += amount z, or else amount g. Deferred weights hold the change back until `commit`."""
        raise NotImplementedError

    def commit(self, share: float) -> None:
        raise NotImplementedError

    def squares(self) -> tuple[float, float]:
        """‖g‖² and ‖z‖²"""
        raise NotImplementedError

    def along(self) -> float:
        """z·g"""
        raise NotImplementedError

    def read(self) -> Floats:
        """A copy of w. Python only."""
        raise NotImplementedError

    def write(self, weights: Floats) -> None:
        """Python only."""
        raise NotImplementedError


def is_module(value: Any) -> bool:
    """Whoever has a module has imported torch, so we need not."""
    return isinstance(value, getattr(getattr(sys.modules.get("torch"), "nn", None), "Module", ()))


def checked_network(name: str, value: Any) -> Any:
    """A tuple of hidden sizes, a module, or a tuple of two modules."""
    if is_module(value):
        return value
    if isinstance(value, int | np.integer):
        value = [value]
    if not isinstance(value, list | tuple | np.ndarray) or len(value) > _MOST_LAYERS:
        raise TypeError(
            f"{name} must be up to {_MOST_LAYERS:,} hidden sizes, such as (64, 64), or a torch.nn.Module, "
            f"not {checks.show.repr(value)}"
        )
    if len(value) == 2 and all(map(is_module, value)):
        return tuple(value)
    return tuple(checks.integer(f"Each hidden size in {name}", size, 1) for size in value)


def modules_in(network: Any) -> tuple[Any, ...]:
    """None, one, or an actor and a critic."""
    return tuple(filter(is_module, network if isinstance(network, tuple) else [network]))


def count_weights(sizes: tuple[int, ...]) -> int:
    """Of a perceptron with these layers. One that cannot fit is refused."""
    count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    check_fits(f"A network with layers of {checks.show.repr(sizes)}", 64 * count, "Use smaller layers.")
    return count
