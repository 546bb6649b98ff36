"""`td.average_reward`: the reward per step of a task that never ends."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Floats
from tdkit.envs.problem import Problem
from tdkit.planning.chain import under_policy
from tdkit.planning.solving import probabilities
from tdkit.planning.value_iteration import ROUNDING, backup

_SWEEPS = 50_000


@dataclass(frozen=True, eq=False)
class AverageReward:
    """The exact solution of a task that never ends."""

    rate: float
    """The long-run reward per step."""
    v: Floats = field(repr=False)
    """Differential values, which are defined up to a constant. Here the start's is 0."""
    q: Floats = field(repr=False)
    policy: Array = field(repr=False)
    """An optimal action for each state or, if a policy was given, its probabilities."""


def average_reward(
    env: Any, *, policy: Any = None, tolerance: float = 1e-8, mask_actions: bool = False
) -> AverageReward:
    """The best reward per step or, given `policy`, that policy's, by relative value iteration (White 1963).

        q(s, a) = r(s, a) - rate + Σ P(s' | s, a) v(s')

    It is for a task that never ends. The arguments are as for `td.solve`.
    """
    tolerance = checks.number("tolerance", tolerance, 0, above=True)
    problem = Problem(env, mask_actions=mask_actions)
    model = problem.model()
    table = None if policy is None else probabilities(policy, problem)
    solved = model if table is None else under_policy(model, table)
    live = solved.reached(solved.allowed)
    if (solved.per_pair(np.logical_or, solved.ends) & solved.allowed)[live].any() or not live.any():
        raise ValueError(
            f"An average reward needs a task that never ends, and {problem.name} can. Use td.solve."
        )
    v = np.zeros(model.states)
    for _ in range(_SWEEPS):
        change = backup(solved, 1.0, v, solved.allowed).max(axis=1) - v
        low, high = change[live].min(), change[live].max()  # the rate lies between them
        if high - low <= max(tolerance, ROUNDING * np.abs(v[live]).max()):
            rate = float(low + high) / 2
            q = backup(model, 1.0, v, model.allowed) - rate
            return AverageReward(rate, v, q, q.argmax(axis=1) if table is None else table)
        v += change / 2  # a full step would oscillate on a periodic chain
        v -= model.start @ v
    raise ValueError(
        f"The average reward of {problem.name} did not settle in {_SWEEPS:,} sweeps: it is between {low:.6g} "
        f"and {high:.6g}. It may differ from state to state. Use td.solve with gamma close to 1."
    )
