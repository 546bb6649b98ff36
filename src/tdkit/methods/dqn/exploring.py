"""Exploration that goes somewhere. A new random action at each step mostly undoes the last one."""

import math
from typing import Any, Final

from tdkit.core.arrays import Bools
from tdkit.core.random import Random
from tdkit.engine.policies import EpsilonGreedy, greedy, pick_reaching


class Persistent(EpsilonGreedy):
    """εz-greedy (Dabney et al. 2021): a random action is taken k times or more with chance 1 / k.

    The most is `longest` × ε, so that it becomes plain ε-greedy as ε falls.
    """

    longest: Final[int]
    held: int = 0
    repeats: int = 0  # that are still to come
    episode: int = 0  # in which they began

    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        episode, epsilon = self.amount.clock.episodes, self.amount.now()
        if self.repeats > 0 and episode == self.episode and (len(mask) == 0 or mask[self.held]):
            self.repeats -= 1
            return self.held, 1.0
        self.repeats = 0
        if random.uniform() >= epsilon:
            return greedy(rule.values(x), mask, random.uniform()), 1.0
        self.held, self.episode = pick_reaching(self.chances, mask, -math.inf, random.uniform()), episode
        self.repeats = int(min(1.0 / (1.0 - random.uniform()), self.longest * epsilon)) - 1
        return self.held, 1.0

    def consistent(self) -> bool:
        return 0 <= self.held < len(self.chances)
