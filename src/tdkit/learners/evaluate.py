"""`td.evaluate`: the returns of a policy, without learning."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.progress import Progress
from tdkit.core.random import Random, checked_seed
from tdkit.engine.agent import ENVIRONMENT
from tdkit.envs import stepping, wrapper_state
from tdkit.envs.copies import copy_of
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector, codec
from tdkit.experience.history import History
from tdkit.experience.worlds import GymWorld
from tdkit.learners.method import Method
from tdkit.learners.prediction import Player, as_it_stands

CAP = 10_000
"""Steps after which an episode is cut, where nothing else limits it."""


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
        agent: A learner or, with `env`, anything that `policy=` takes, or the result of `td.solve`. For
            continuous actions, a function from an observation to an action, or "uniform".
        env: By default, a copy of the agent's own. If that cannot be copied it is played itself, and an
            episode that the agent had under way in it is truncated.
        explore: Act as while learning.
        mask_actions: By default, as the agent does.
    """
    episodes, seed = checks.integer("episodes", episodes, 1), checked_seed(seed)
    explore, learner = checks.flag("explore", explore), isinstance(agent, Method)
    if env is None and not learner:
        raise TypeError(
            f"evaluate needs a learner, or a policy and env=, not {checks.show.repr(agent)} alone"
        )
    if max_episode_steps is not None:
        max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)
    if mask_actions is None:
        mask_actions = learner and agent.mask_actions
    with ExitStack() as stack:
        if env is None:
            env = _own_copy(agent.problem, max_episode_steps, stack)
        problem = stack.enter_context(
            Problem(env, max_episode_steps=max_episode_steps, mask_actions=mask_actions)
        )
        if problem.limit is None:
            problem = stack.enter_context(Problem(problem, max_episode_steps=CAP))
        if not learner:
            return _play_policy(agent, problem, episodes, seed, progress)
        agent.check_spaces(problem)
        if learned := wrapper_state.of(agent.problem.examined.given):
            stack.enter_context(wrapper_state.lent(problem.env, learned))
        return agent.play(problem, episodes, seed, explore, progress)  # type: ignore[no-any-return]


def evaluates_apart(problem: Problem) -> bool:
    """Can a learner be evaluated without stepping the environment that it learns in?"""
    copy = copy_of(problem)
    if copy is None:
        return problem.twin() is not None
    copy.close()
    return True


def _own_copy(problem: Problem, max_episode_steps: int | None, stack: ExitStack) -> Problem:
    """The learner's problem, if possible without disturbing an episode that it has under way."""
    if copy := copy_of(problem, max_episode_steps):
        return stack.enter_context(copy)
    if problem.env is None:
        raise ValueError("This learner has no environment, only td.Spaces. Pass env=.")
    if problem.id and problem.limit and (max_episode_steps or 0) > problem.limit:
        raise ValueError(
            f"{problem.name} differs each time that it is made, and cannot be copied, so its episodes cannot "
            "be made longer. Pass env=."
        )
    return problem


def _play_policy(policy: Any, problem: Problem, episodes: int, seed: int, progress: bool) -> History:
    if isinstance(problem.examined.actions, Finite | None):
        player = Player(problem, policy=as_it_stands("policy", policy), seed=seed)
        with player.problem:
            return player.learn(episodes=episodes, progress=progress)
    return _play_in_python(_chooser(policy, problem.action_space, seed), problem, episodes, seed, progress)


def _chooser(policy: Any, space: Any, seed: int) -> Callable[[Any], Any]:
    """A policy over actions that cannot be listed, as a function whose answers are checked."""
    actions = codec(space)
    if isinstance(policy, str):
        checks.choice("policy", policy, ["uniform"])
        if not isinstance(actions, Vector) or not np.isfinite(actions.high - actions.low).all():
            raise ValueError(f"There is no uniform policy over {space}, which has no bounds")
        random = np.random.default_rng(seed)
        return lambda _: actions.decode(random.uniform(actions.low, actions.high))
    if not callable(policy):
        raise TypeError(
            f"A policy over {space} must be a function from an observation to an action, 'uniform' or an "
            f"agent, not {checks.show.repr(policy)}"
        )
    if not isinstance(actions, Vector):
        return policy  # type: ignore[no-any-return]

    def choose(observation: Any) -> Any:
        action = policy(observation)
        if space.shape == (1,):  # a bare number will do
            action = np.atleast_1d(action)
        return actions.decode(actions.encode(action, "The policy's action"))

    return choose


def _play_in_python(
    choose: Callable[[Any], Any], problem: Problem, episodes: int, seed: int, progress: bool
) -> History:
    env, limit = problem.env, problem.limit or CAP
    if env is None:
        raise ValueError("There is no environment to play, only td.Spaces")
    GymWorld.disturb(env)
    returns, lengths, cut = np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, bool)
    first_seed = Random.seeded(seed, ENVIRONMENT).below(2**31)
    with Progress("Evaluating", episodes, progress) as bar:
        for episode in range(episodes):
            observation, _ = stepping.reset(env, None if episode else first_seed)
            terminated = truncated = False
            while not (terminated or truncated or lengths[episode] == limit):
                observation, reward, terminated, truncated, _ = stepping.step(env, choose(observation))
                returns[episode] += checks.number("reward", np.asarray(reward).item() + 0.0)
                lengths[episode] += 1
            cut[episode] = not terminated
            bar.update(episode + 1)
    return History(returns, lengths, cut, steps=int(lengths.sum()), compiled=False)
