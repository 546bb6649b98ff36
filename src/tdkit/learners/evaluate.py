"""`td.evaluate`: the returns of a policy, without learning."""

import copy
import pickle
from typing import Any

from tdkit.core import checks
from tdkit.core.random import checked_seed
from tdkit.envs.problem import Problem
from tdkit.experience.history import History
from tdkit.learners.method import Method
from tdkit.learners.prediction import Player, as_it_stands

CAP = 10_000


def evaluate(
    agent: Any,
    episodes: int = 100,
    *,
    env: Any = None,
    seed: int | None = None,
    explore: bool = False,
    max_episode_steps: int | None = None,
    mask_actions: bool | None = None,
    progress: bool = True,
) -> History:
    """Play an agent's greedy policy. The agent is left as it was.

    Where nothing else limits episodes they are cut at 10,000 steps, since a greedy policy may loop.
    The result's `truncated` says which were.

    Args:
        agent: A learner or, with `env`, anything that `policy=` takes, or the result of `td.solve`.
        env: By default, a copy of the agent's own.
        explore: Act as while learning.
        mask_actions: By default, as the agent does.
    """
    episodes, seed = checks.integer("episodes", episodes, 1), checked_seed(seed)
    learner = isinstance(agent, Method)
    if env is None and not learner:
        raise TypeError(
            f"evaluate needs a learner, or a policy and env=, not {checks.show.repr(agent)} alone"
        )
    if mask_actions is None:
        mask_actions = learner and agent.mask_actions
    if env is None and max_episode_steps is not None:
        env = agent.problem.id  # so that the limit can be lengthened too
    problem = Problem(
        _own_copy(agent.problem) if env is None else env,
        max_episode_steps=max_episode_steps,
        mask_actions=mask_actions,
    )
    if problem.limit is None:
        problem = Problem(problem, max_episode_steps=CAP)
    if not learner:
        player = Player(problem, policy=as_it_stands("policy", agent), seed=seed)
        return player.learn(episodes=episodes, progress=progress)
    agent.check_spaces(problem)
    return agent.play(problem, episodes, seed, checks.flag("explore", explore), progress)  # type: ignore[no-any-return]


def evaluates_apart(problem: Problem) -> bool:
    """Can a learner be evaluated without stepping the environment that it learns in?"""
    return problem.twin() is not None or problem.id is not None or _own_copy(problem) is not problem


def _own_copy(problem: Problem) -> Problem:
    """So that an episode which the learner has under way is not disturbed."""
    if problem.twin() is not None:
        return problem
    if problem.env is None:
        raise ValueError("This learner has no environment, only td.Spaces. Pass env=.")
    if problem.id is not None:  # each problem makes its own
        return problem
    try:
        return copy.deepcopy(problem)
    except (
        TypeError,
        pickle.PicklingError,
        NotImplementedError,
        RuntimeError,
    ):  # it holds a window or a socket
        return problem
