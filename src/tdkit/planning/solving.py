"""`td.solve`: the exact values of a finite problem."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.envs.model import WORTH_COMPILING, Model
from tdkit.envs.policy_tables import policy_table
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.planning import policy_iteration, value_iteration
from tdkit.planning.chain import Chain, one_hot, under_policy

METHODS = ("auto", "value_iteration", "policy_iteration", "modified_policy_iteration")
_TINY = 128  # states, up to which exact evaluations are quicker than loading compiled sweeps
_LARGEST_REWARD = 1e280  # leaves room to sum 10²⁸ of them
_EVALUATIONS = 40  # sweeps under the policy, in each round of modified policy iteration
# The sweeps after which policy iteration takes over, if the method was left to us and if it was not.
_PATIENCE, _MOST_SWEEPS = 3000, 100_000


@dataclass(frozen=True, eq=False)
class Solution:
    """Exact values, with a row for each observation.

    A tuple observation is numbered row-major, so Blackjack's values are `v.reshape(32, 11, 2)`. Its soft 21
    may or may not be a natural: that row averages the two by their visits, and `start_value` is exact.
    """

    v: Floats = field(repr=False)
    """Each state's value."""
    q: Floats = field(repr=False)
    """[states, actions]; -inf for an action that a mask forbids."""
    policy: Array = field(repr=False)
    """An optimal action for each state or, if a policy was given, its [states, actions] probabilities."""
    start_value: float
    """The expected return of an episode."""
    reachable: Bools = field(repr=False)
    """The states in which some policy can find itself acting."""
    iterations: int
    """Rounds of the method, or steps of the horizon that changed anything."""


def solve(
    env: Any,
    *,
    gamma: float = 0.99,
    policy: Any = None,
    method: str = "auto",
    horizon: int | None = None,
    tolerance: float = 1e-8,
    mask_actions: bool = False,
) -> Solution:
    """The optimal values and policy or, given `policy`, that policy's values, by dynamic programming.

        q(s, a) = Σ P(s', r | s, a) (r + γ v(s')),   v(s) = max q(s, a)  or  Σ π(a | s) q(s, a)

    Without a discount, a greedy policy can circle among tied actions and never collect its value. So at γ = 1
    every method is policy iteration, from a policy that is sure to end, changed only for a strict gain. Going
    on for ever without reward is worth 0, and risking endless loss is worth -inf. It is a ValueError if every
    policy risks that from the start, or if reward can be gained for ever.

    Args:
        env: An id, an environment or a `td.MDP` whose model is known. Its time limit is ignored.
        gamma: The discount, from 0 to 1.
        policy: "uniform", `[S]` actions, `[S, A]` probabilities, a function, an agent or a solution.
        method: "value_iteration", "policy_iteration", "modified_policy_iteration" or "auto", which is the
            second up to 128 states, and the third beyond. If sweeps are too slow, exact evaluations finish.
        horizon: Count only this many steps. The results are then those of the first step.
        tolerance: The largest error in any value. It is absolute: lower it where values are smaller than it.
        mask_actions: Take only the actions that the environment's masks allow.

    >>> solve("CliffWalking-v1", gamma=1.0).start_value
    -13.0
    """
    gamma = checks.number("gamma", gamma, 0, 1)
    tolerance = checks.number("tolerance", tolerance, 0, above=True)
    method = checks.choice("method", method, METHODS)
    if horizon is not None:
        horizon = checks.integer("horizon", horizon, 1)
        if method not in ("auto", "value_iteration"):
            raise ValueError(f"horizon= is solved by value iteration, so it does not combine with {method=}")
    problem = Problem(env, mask_actions=mask_actions)
    model = problem.model()
    if not max(model.mean_rewards.max(), -model.mean_rewards.min()) < _LARGEST_REWARD:
        raise ValueError("The rewards are so large that their sums would overflow. Scale them down.")
    table = None if policy is None else probabilities(policy, problem)
    solved = model if table is None else under_policy(model, table)
    if horizon is None:
        answer = _optimum(solved, gamma, tolerance, method)
    else:
        answer, later = value_iteration.induct(solved, gamma, horizon)
    v, q = answer.q[np.arange(model.states), answer.policy], answer.q
    if table is not None:
        q = _action_values(model, gamma, v if horizon is None else later)
    start_value = float(model.start @ np.where(model.start > 0, v, 0))
    if table is None and start_value == -np.inf:
        raise ValueError(
            f"With gamma=1 every policy risks losing reward for ever in {problem.name}: none is sure to end "
            "the episode. Use gamma below 1, horizon=, or td.average_reward."
        )
    chosen = answer.policy if table is None else table
    if model.disguises is not None:
        v, q = _as_observed(model, one_hot(answer.policy, model.actions) if table is None else table, v, q)
    return Solution(
        v, q, chosen[: model.observations], start_value, model.reachable.copy(), answer.iterations
    )


def probabilities(policy: Any, problem: Problem, name: str = "policy") -> Floats:
    """A user's policy, with a row for each state of the problem's model."""
    model = problem.model()
    assert isinstance(problem.observations, Finite)
    assert problem.actions is not None
    table = policy_table(policy, problem.observations, problem.actions, model.masks, name, ~model.reachable)
    return table[model.rows]


def _optimum(model: Model, gamma: float, tolerance: float, method: str) -> value_iteration.Answer:
    exact = method == "policy_iteration" or (method == "auto" and model.states <= _TINY)
    large = len(model.ends) > WORTH_COMPILING and model.states > _TINY
    if gamma == 1:  # no sweep's change bounds the error
        return policy_iteration.undiscounted(model, tolerance, look_ahead=large)
    if exact:
        return policy_iteration.discounted(model, gamma, tolerance, None, look_ahead=large)
    evaluations = 0 if method == "value_iteration" else _EVALUATIONS
    budget = _PATIENCE if method == "auto" else _MOST_SWEEPS
    swept = value_iteration.iterate(model, gamma, tolerance, evaluations, budget)
    if swept.converged:
        return swept
    finished = policy_iteration.discounted(model, gamma, tolerance, swept.policy, look_ahead=True)
    return finished._replace(iterations=swept.iterations + finished.iterations)


def _action_values(model: Model, gamma: float, v: Floats) -> Floats:
    """q from v. An action that may lead to a state of value -inf is worth -inf."""
    lost = np.isinf(v)
    risky = model.per_pair(np.logical_or, lost[model.targets] & ~model.ends)
    return value_iteration.backup(model, gamma, np.where(lost, 0, v), model.allowed & ~risky)


def _as_observed(model: Model, policy: Floats, v: Floats, q: Floats) -> tuple[Floats, Floats]:
    """States that look alike are averaged by their visits, which is what a learner converges to."""
    visits = Chain.of(model, policy).visits(model.start) + 1e-200
    shares = visits / np.bincount(model.rows, visits)[model.rows]
    merged = [np.bincount(model.rows, shares * column).astype(np.float64) for column in (v, *q.T)]
    return merged[0], np.column_stack(merged[1:])
