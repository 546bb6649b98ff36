"""The expected return of one policy, by carrying the chance of being in each state forward in time.

It visits only the states that the policy can be in. For a small problem that takes microseconds, where
solving for every state's value takes milliseconds.
"""

import math

import numpy as np

from tdkit.core.arrays import Array, Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.envs.model import Model

_NEGLIGIBLE = 1e-20  # a chance that is lost in rounding
_MOST_OUTCOMES = 5_000_000  # about 20 ms, within which solving is likely to be the quicker


def expected_return(model: Model, actions: Ints, horizon: int) -> float:
    """Undiscounted, within `horizon` steps, given an action for each observation. NaN if that takes long."""
    pairs = np.arange(model.states) * model.actions + actions[model.rows]
    chances, occupied = np.zeros((2, model.states)), np.zeros((2, model.states), np.int64)
    starts = np.flatnonzero(model.start)
    chances[0], occupied[0, : len(starts)] = model.start, starts
    rewards = model.mean_rewards.ravel()
    return _follow(
        pairs,
        model.offsets,
        model.continuing,
        model.targets,
        rewards,
        chances,
        occupied,
        len(starts),
        horizon,
    )


@kernel
def _follow(
    pairs: Ints,
    offsets: Ints,
    continuing: Floats,
    targets: Array,
    rewards: Floats,
    chances: Floats,
    occupied: Ints,
    count: int,
    horizon: int,
) -> float:
    """`occupied` lists the `count` states that have a chance. Its rows and those of `chances` alternate."""
    total, outcomes = 0.0, 0
    for step in range(horizon):
        now, later, reached = step % 2, 1 - step % 2, 0
        for state in occupied[now, :count]:
            chance, pair = chances[now, state], pairs[state]
            chances[now, state] = 0.0
            total += chance * rewards[pair]
            for outcome in range(offsets[pair], offsets[pair + 1]):
                target, share = targets[outcome], chance * continuing[outcome]
                if share > _NEGLIGIBLE:
                    if chances[later, target] == 0.0:
                        occupied[later, reached] = target
                        reached += 1
                    chances[later, target] += share
            outcomes += offsets[pair + 1] - offsets[pair]
        count = reached
        if count == 0:
            break
        if outcomes > _MOST_OUTCOMES:
            return math.nan
    return total
