"""`td.auto`: the method that suits an environment's spaces."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import VectorEnv

from tdkit.envs.problem import Problem
from tdkit.envs.spaces import UNBOUNDED, Finite, codec
from tdkit.learners.method import Method
from tdkit.methods.dqn import DQN
from tdkit.methods.ppo import PPO
from tdkit.methods.prioritized_sweeping import PrioritizedSweeping
from tdkit.methods.q_learning import QLearning
from tdkit.methods.sac import SAC
from tdkit.methods.sarsa import Sarsa

_MOST_STATES = 50_000
"""Beyond this, few states of a space with coordinates are visited often, and a network can generalise."""
_MOST_COMBINATIONS = 64
"""Beyond this, actions of several dimensions are better learned a dimension at a time."""


def auto(env: Any, **options: Any) -> Any:
    """A new learner, of the method that suits the environment's spaces.

    That is `PrioritizedSweeping` for a table of states, `DQN` for other observations, `SAC` for continuous
    actions, and `PPO` for what they cannot take. `options` go to it. If it lacks one of them, such as `lam`,
    the next best method that has them all is chosen.

    >>> agent = td.auto("Taxi-v4", seed=0)
    >>> history = agent.learn()
    >>> round(td.assess(agent).reached, 2)
    7.93
    """
    if isinstance(env, VectorEnv):
        return PPO(env, **options)
    problem = Problem(env, max_episode_steps=options.get("max_episode_steps"))
    ranked = _ranked(problem, options)
    able = [method for method in ranked if options.keys() <= method.declared.keys()]
    return (able or ranked)[0](problem, **options)


def _ranked(problem: Problem, options: dict[str, Any]) -> list[type[Method]]:
    space, states = problem.action_space, problem.observations
    if space is None:
        raise ValueError("td.auto learns to choose actions: pass td.Spaces(observations, actions)")
    if isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
        return [SAC, PPO] if np.abs([space.low, space.high]).max() < UNBOUNDED else [PPO]
    actions = codec(space)
    if not isinstance(actions, Finite) or (len(actions.low) > 1 and actions.size > _MOST_COMBINATIONS):
        return [PPO]
    if options.get("network") is not None:
        return [DQN, PPO, Sarsa]
    if options.get("features") is not None:
        return [Sarsa, QLearning, DQN, PPO]
    if not (
        isinstance(states, Finite) and (isinstance(states.space, Discrete) or states.size <= _MOST_STATES)
    ):
        return [DQN, Sarsa, QLearning, PPO]
    if options.get("alpha", "auto") != "auto":  # counting has no step size
        return [Sarsa, QLearning, DQN, PPO]
    return [PrioritizedSweeping, Sarsa, QLearning, DQN, PPO]
