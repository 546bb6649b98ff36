"""`td.estimate`: what any policy is worth, from a log."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.envs.policy_tables import restrict
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Spaces
from tdkit.experience.given_policies import GivenPolicy
from tdkit.learners.method import Method
from tdkit.learners.prediction import as_it_stands
from tdkit.offline.bases import LogInputs
from tdkit.offline.counted import CountingEvaluator
from tdkit.offline.episodes import Episodes, readable
from tdkit.offline.evaluation import Estimate, Evaluator, judge
from tdkit.offline.greedy import Greedy
from tdkit.offline.least_squares import LinearEvaluator
from tdkit.offline.sources import columns_of, spaces_of


def estimate(
    policy: Any,
    log: Any,
    *,
    spaces: Any = None,
    gamma: float | None = None,
    features: Any = None,
    seed: int = 0,
) -> Estimate:
    """A policy's expected discounted return, with a 95% interval, by fitted Q evaluation on a log.

    The logged actions must have depended only on what the log shows. And the policy must not have been chosen
    on these episodes, which would flatter it. Given a `FittedQ` and its own log, this uses those held out.

    It solves q(s, a) = the fit of r + γ Σ π(a' | s') q(s', a') exactly. The answer is a sum of the log's
    rewards, each with a weight ω: how often the policy would take that step, over how often the log did. Each
    of m episodes then has the doubly robust error (v(s₀) - value) / m + Σ ω δ. The interval is Student's, on
    these errors, with allowances for actions seen only a few times and for one outcome not yet seen.

    Where the policy leaves the log, `value` supposes that it does as well as the log did, `low` that it gets
    the log's worst reward from then on, and `high` the best. The log cannot judge a policy that is at least
    half unsupported, nor any policy if it has only one short episode, or no reward.

    A log of under 50 episodes, whose mean length is at least twice 1 / (1 - γ), is cut into stretches of that
    horizon, of which it needs five. The value is still from the log's own starts, and `logged` is then the
    fitted value of the behaviour.

    Args:
        policy: "uniform", `[S]` actions, `[S, A]` probabilities, a function, an agent or a solution.
        log: A dict or a frame with the names of `replay`'s arguments, a path to one, or a Minari data set.
        spaces: `td.Spaces`, an environment or its id. By default the agent's, or else what the log shows.
        gamma: The discount. By default the agent's, or else 0.99.
        features: What values are fitted on. By default a table or, for a Box, bumps placed on the log.
        seed: Places the bumps.

    >>> log = td.record("uniform", "FrozenLake-v1", episodes=5000, seed=0)
    >>> best = td.solve("FrozenLake-v1", gamma=0.9)
    >>> guess = estimate(best, log, gamma=0.9)
    >>> guess.logged < guess.low < best.start_value < guess.high
    True
    """
    agent = policy if isinstance(policy, Method) else None
    if gamma is None:
        gamma = 0.99 if agent is None else agent.gamma
    gamma, seed = checks.number("gamma", gamma, 0, 1), checks.integer("seed", seed)
    policy, columns = policy if agent else as_it_stands("policy", policy), columns_of(log)
    if spaces is None:
        spaces = agent.problem if agent else _holding(policy, spaces_of(log, columns))
    problem = Problem(spaces, mask_actions=agent is not None and agent.mask_actions and "masks" in columns)
    if agent:
        agent.check_spaces(problem)
    episodes = Episodes.read(columns, problem)
    if hasattr(policy, "_unseen"):
        episodes = policy._unseen(episodes)
    return estimate_from(episodes, policy, problem, gamma, features, seed)


def estimate_from(
    log: Episodes, policy: Any, problem: Problem, gamma: float, features: Any, seed: int
) -> Estimate:
    """`estimate`, once its arguments are checked."""
    if log.disorder:
        raise ValueError(log.disorder)
    evaluator: Evaluator
    if features is None and isinstance(problem.observations, Finite):
        evaluator = CountingEvaluator(log, gamma)
    else:
        evaluator = LinearEvaluator(
            log, gamma, LogInputs(features, problem), features is None, np.random.default_rng(seed)
        )
    return judge(evaluator, _chances(policy, problem, evaluator.observations, evaluator.masks))


def given_policy(policy: Any, problem: Problem, explore: bool = False) -> GivenPolicy:
    """Any form of policy. An agent's is kept as a function, since masks may differ from visit to visit."""
    if hasattr(policy, "_snapshot"):
        policy = policy._snapshot(explore).frozen()
    elif explore and getattr(policy, "controls", False):
        policy = policy.policy(explore=True)
    elif explore:
        raise ValueError("explore=True is for an agent that learns a policy")
    return GivenPolicy("policy", as_it_stands("policy", policy), problem, reads_states=False)


def _chances(policy: Any, problem: Problem, observations: Array, masks: Bools) -> Floats:
    given, space = given_policy(policy, problem), readable(problem)[0]
    if isinstance(given.function, Greedy):
        return given.function.chances(observations, masks)
    if given.function is None:
        return restrict(given.table[observations] if len(given.table) > 1 else given.table, masks)
    elements = map(space.decode, observations.tolist() if isinstance(space, Finite) else observations)
    return restrict(np.array([given.row(*pair) for pair in zip(elements, masks, strict=True)]), masks)


def _holding(policy: Any, shown: Spaces) -> Spaces:
    """The spaces that the log shows, with room for the states and actions that only a policy's array has."""
    if not (isinstance(policy, np.ndarray) and policy.size and hasattr(shown.observations, "n")):
        return shown
    actions = (
        policy.shape[1]
        if policy.ndim > 1
        else max(int(checks.finite("policy", policy).max()) + 1, shown.actions.n)
    )
    return Spaces(len(policy), actions)
