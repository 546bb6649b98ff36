"""The interface of a compiled environment."""

from typing import Any

from tdkit.core.arrays import Bools
from tdkit.core.compiler import Part
from tdkit.core.random import Random


class Twin(Part):
    """An environment's dynamics as a part.

    An observation is an `int` (its row, for a finite space) or a flat float64 array, which the next call
    may overwrite. An action is an `int` from 0.
    """

    def reset(self, random: Random) -> Any:
        """Start an episode, and return its first observation."""
        raise NotImplementedError

    def step(self, action: int, random: Random) -> tuple[Any, ...]:
        """Return the next observation, the reward, `terminated` and, if it ever truncates, `truncated`."""
        raise NotImplementedError

    def write_mask(self, allowed: Bools) -> None:
        """Say which actions the current state allows. Called only if the learner obeys masks."""

    def explore(self, random: Random) -> Any:
        """Like `reset`, but from any state, for exploring starts."""
        return self.reset(random)


def gives_masks(twin: Twin) -> bool:
    """Has it a `write_mask` of its own?"""
    return type(twin).write_mask is not Twin.write_mask
