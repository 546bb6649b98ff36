"""Between an environment's actions and PPO's, which are rows with a number for each dimension."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary, MultiDiscrete

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, check_fits
from tdkit.envs.masks import NO_MASK, choice_counts, dimension_masks, first_best, joint_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector, codec, unflatten_many
from tdkit.export.graph import Tensor
from tdkit.export.policy import PolicyGraph
from tdkit.methods.ppo.distributions import Categorical, Distribution, Gaussian
from tdkit.neural.minibatch.action_scale import ActionScale

_MOST_OUTPUTS = 2**16


class Actions:
    space: Any
    outputs: int
    """Of the actor."""
    blank: Array
    """One action."""

    def distribution(self, steps: int, epsilon: float) -> Distribution:
        """For batches of up to so many steps. `epsilon` is Adam's."""
        raise NotImplementedError

    def decode(self, actions: Array) -> list[Any]:
        """An element of the space for each row."""
        raise NotImplementedError

    def likeliest(self, outputs: Floats, allowed: Bools) -> Any:
        """The greedy action for each row of the actor's outputs, as `actions` gives them."""
        raise NotImplementedError

    def export(self, outputs: Tensor, graph: PolicyGraph) -> None:
        """End a graph with the same."""
        raise NotImplementedError

    def discrete(self, user: str) -> "Choices":
        if not isinstance(self, Choices):
            raise ValueError(f"{user} needs discrete actions, not {self.space}")
        return self

    def holds(self, actions: Array) -> bool:
        """Could all of these have been drawn?"""
        return bool(np.isfinite(actions).all())


class Continuous(Actions):
    def __init__(self, box: Vector) -> None:
        self.space, self.outputs, self.blank = box.space, box.size, box.blank()
        self.scale = ActionScale.of(box.space)

    def distribution(self, steps: int, epsilon: float) -> Distribution:
        return Gaussian.within(self.scale, steps, epsilon)

    def decode(self, actions: Array) -> list[Any]:
        return list(self.likeliest(actions, NO_MASK))

    def likeliest(self, outputs: Floats, allowed: Bools) -> Any:
        return self.scale.elements(outputs, self.space)

    def export(self, outputs: Tensor, graph: PolicyGraph) -> None:
        graph.steer(outputs, self.scale)


class Choices(Actions):
    """Discrete actions, with a head for each dimension or, if `joint` is given, one for all."""

    def __init__(self, space: Any, joint: Finite | None) -> None:
        self.space, self.joint, self.dimensions = space, joint, Vector(space)
        self.counts = choice_counts(self.dimensions) if joint is None else [joint.size]
        self.outputs, self.blank = sum(self.counts), np.zeros(len(self.counts), np.int64)
        self.combinations = math.prod(self.counts)

    def distribution(self, steps: int, epsilon: float) -> Distribution:
        return Categorical.over(self.counts, steps, epsilon)

    def decode(self, actions: Array) -> list[Any]:
        if self.joint is None:
            return list(map(self.dimensions.decode, self.dimensions.low + actions))
        return list(map(self.joint.decode, actions[:, 0].tolist()))

    def likeliest(self, outputs: Floats, allowed: Bools) -> Any:
        if self.joint is not None:
            return self.joint.decode_many(first_best(outputs, allowed))
        heads = [slice(start, end) for start, end in pairwise(np.cumsum([0, *self.counts]))]
        choices = np.column_stack([first_best(outputs[:, head], allowed[:, head]) for head in heads])
        return unflatten_many(self.space, self.dimensions.low + choices)

    def export(self, outputs: Tensor, graph: PolicyGraph) -> None:
        if self.joint is None:
            graph.choose_each(outputs, self.dimensions)
        else:
            graph.choose(outputs)

    def holds(self, actions: Array) -> bool:
        return bool(((actions >= 0) & (actions < self.counts)).all())

    def read_mask(self, mask: Any) -> Bools:
        """A flag for each output."""
        if self.joint is not None:
            return joint_mask(mask, self.joint)
        flat = isinstance(mask, list | tuple | np.ndarray) and all(np.isscalar(flag) for flag in mask[:1])
        if flat and len(mask) == self.combinations:
            raise ValueError(
                f"mask has a flag for each combination of {self.space}. For PPO to choose among those, pass "
                "joint_actions=True. Otherwise give a tuple, with a mask for each dimension."
            )
        return dimension_masks(mask, self.space, self.counts)

    def output_masks(self, allowed: Bools) -> Bools:
        """From `[rows, actions]` to `[rows, outputs]`."""
        grid, axes = allowed.reshape(-1, *self.counts), set(range(1, len(self.counts) + 1))
        heads = [np.asarray(grid.any(axis=tuple(axes - {axis}))) for axis in sorted(axes)]
        if not np.array_equal(reduce(_combinations, heads), allowed):
            raise ValueError("masks tie one dimension's choices to another's. That needs joint_actions=True.")
        return np.concatenate(heads, axis=1)

    def chances(self, outputs: Floats, allowed: Bools | bool, explore: bool) -> Floats:
        """`[rows, actions]`, with the combinations of several dimensions in row-major order."""
        size = 8 * len(outputs) * self.combinations
        check_fits(f"A probability for each combination of {self.space}", size, "Use act.")
        heads = np.split(np.where(allowed, outputs, -np.inf), np.cumsum(self.counts)[:-1], axis=1)
        return np.asarray(reduce(_combinations, [_softmax(scores, explore) for scores in heads]))


def _softmax(scores: Floats, explore: bool) -> Floats:
    if not explore:
        return np.asarray(np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None], float)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _combinations(first: Array, second: Array) -> Array:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def actions_of(problem: Problem, joint: bool) -> Actions:
    space = problem.action_space
    actions = None if space is None else codec(space)
    if isinstance(actions, Vector) and isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
        if problem.masked:
            raise ValueError(f"mask_actions=True needs discrete actions, not {space}")
        return Continuous(actions)
    choices = None
    if isinstance(actions, Finite):
        choices = Choices(space, actions if joint or len(actions.low) == 1 else None)
    elif isinstance(space, Box | MultiBinary | MultiDiscrete) and not joint:  # too many to number
        choices = Choices(space, None)
    if choices is None or choices.outputs > _MOST_OUTPUTS:
        counted = "combinations" if joint else "choices over all dimensions"
        raise ValueError(
            f"PPO takes a Box of floats, or discrete actions with up to {_MOST_OUTPUTS:,} {counted}, "
            f"not {checks.show.repr(space)}"
        )
    return choices
