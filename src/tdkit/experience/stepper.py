"""The gate between Python and the compiled agent: each step is checked, encoded and passed on in one call."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools
from tdkit.engine.agent import Agent
from tdkit.envs.masks import joint_mask, missing_mask, read_mask
from tdkit.envs.problem import Problem
from tdkit.features.base import Reader

AskPolicies = Callable[[Any, Any], None]
"""Called with each observation and its mask, to look up given policies that compiled code cannot."""

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})


class Stepper:
    """Stands in for the agent. Put the observation's mask, or None, in `offered_mask` before each call."""

    def __init__(self, agent: Agent, reader: Reader, ask: AskPolicies | None, problem: Problem) -> None:
        self.agent, self.offered_mask = agent, None
        self._encode, self._ask, self._required = reader.encode, ask, problem.masked
        self._problem = problem
        self._blank = reader.blank()
        self._masked = agent.masked  # a copy, as reading a part's field would slow every step
        self._begin: Callable[..., int] = Agent.begin.bind(agent, like=(self._blank,))
        self._advance: Callable[..., int] = Agent.advance.bind(agent, like=(0.0, self._blank, False, False))

    # What the loop reads of the agent. A `__getattr__` would slow the reading of every other attribute.
    action = property(attrgetter("agent.action"))
    rule = property(attrgetter("agent.rule"))
    td_error = property(attrgetter("agent.td_error"))
    terminated = property(attrgetter("agent.terminated"))
    episode_length = property(attrgetter("agent.episode_length"))
    episode_return = property(attrgetter("agent.episode_return"))

    def begin(self, observation: Any, once_checked: Callable[[], None] | None = None) -> int:
        """Start an episode. `once_checked` is called first, when the arguments are known to be good."""
        read, mask = self._encode(observation), self._mask()
        if self._ask:
            self._ask(observation, mask)
        if once_checked:
            once_checked()
        self._obey(mask, new_episode=True)
        return self._begin(read)

    def advance(self, reward: Any, observation: Any, terminated: Any, truncated: Any) -> int:
        if type(reward) not in _NUMBERS or not math.isfinite(reward):
            reward = checked_reward(reward)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated, truncated = checks.flag("terminated", terminated), checks.flag("truncated", truncated)
        if terminated:  # what follows the end is never used, so it may be anything
            read = self._blank
        else:
            read = self._encode(observation)
            mask = None if self.offered_mask is None and not self._required else self._mask()
            if self._ask:
                self._ask(observation, mask)
            if mask is not None or self._masked:
                self._obey(mask)
        return self._advance(reward, read, terminated, truncated)

    def _mask(self) -> Bools | None:
        if self.offered_mask is None and self._required:
            raise missing_mask("info['action_mask'], or mask=, with every observation")
        if self.offered_mask is None:
            return None
        actions = self._problem.actions
        return read_mask(self.offered_mask, 1) if actions is None else joint_mask(self.offered_mask, actions)

    def _obey(self, mask: Bools | None, new_episode: bool = False) -> None:
        if mask is not None:
            self.agent.mask[:] = mask
        if new_episode or self._masked != (mask is not None):
            self.agent.masked = self._masked = mask is not None


def checked_reward(reward: Any) -> float:
    """A finite number, which may come as an array of one, or as True or False."""
    if isinstance(reward, np.ndarray | np.bool_ | bool) and np.size(reward) == 1:
        reward = np.asarray(reward).item() + 0  # True counts as 1
    return checks.number("reward", reward)
