"""How actions are chosen. A mask is an array of booleans, or an empty one if every action is allowed."""

import math
from typing import Any

import numpy as np

from tdkit.core.arrays import Bools, Floats
from tdkit.core.compiler import Part, Scratch, inline, kernel, rarely
from tdkit.core.random import Random
from tdkit.engine.clock import Timed

_MANY = 32  # actions, beyond which loops that vectorise beat one pass
_ALL_BUT_SIGN = 2**63 - 1


@inline
def _ordered(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


@inline
def _offered(values: Floats, mask: Bools, action: int) -> float:
    return float(values[action]) if len(mask) == 0 or mask[action] else -math.inf


@inline
def highest(values: Floats, mask: Bools) -> float:
    """The highest value among the allowed actions."""
    if len(values) > _MANY:  # the compiler vectorises a maximum of integers, but not of floats
        top = -_ALL_BUT_SIGN
        for action in range(len(values)):
            top = max(top, _ordered(np.float64(_offered(values, mask, action)).view(np.int64)))
        return float(np.int64(_ordered(top)).view(np.float64))
    best = _offered(values, mask, 0)
    for action in range(1, len(values)):
        value = _offered(values, mask, action)
        best = value if value > best else best
    return best


@inline
def reaches(values: Floats, mask: Bools, action: int, floor: float) -> bool:
    return bool((values[action] >= floor) & (len(mask) == 0 or mask[action]))


@inline
def count_reaching(values: Floats, mask: Bools, floor: float) -> int:
    count = 0
    for action in range(len(values)):
        count += reaches(values, mask, action, floor)
    return count


@inline
def pick_reaching(values: Floats, mask: Bools, floor: float, draw: float) -> int:
    """One of the allowed actions whose values reach `floor`, chosen by a draw from [0, 1)."""
    skip = int(draw * count_reaching(values, mask, floor))
    seen, picked = 0, 0
    for action in range(len(values) - 1):
        seen += reaches(values, mask, action, floor)
        picked += seen <= skip
    return picked


@inline
def greedy(values: Floats, mask: Bools, draw: float) -> int:
    """The best allowed action. The draw breaks ties, and 0 gives the first."""
    best, picked, runner_up = _offered(values, mask, 0), 0, -math.inf
    if len(values) > _MANY:
        best = highest(values, mask)
        for action in range(len(values)):
            picked += action * reaches(values, mask, action, best)
        runner_up = runner_up if count_reaching(values, mask, best) == 1 else best
    else:
        for action in range(1, len(values)):
            value = _offered(values, mask, action)
            beaten = value if value < best else best
            runner_up = beaten if beaten > runner_up else runner_up
            best, picked = value if value > best else best, action if value > best else picked
    return pick_reaching(values, mask, best, draw) if rarely(not best > runner_up) else picked


class Policy(Part):
    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        """An action, and its importance ratio."""
        raise NotImplementedError


class Exploring(Policy):
    """Base of the policies that follow from action values."""

    unrolled = ("chances",)
    amount: Timed  # ε, or the temperature
    chances: Scratch

    def weigh(self, values: Floats, mask: Bools) -> None:
        """Put each action's probability in `chances`."""
        raise NotImplementedError

    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        self.weigh(rule.values(x), mask)
        return random.pick(self.chances), 1.0

    def expected(self, values: Floats, mask: Bools) -> float:
        self.weigh(values, mask)
        total = 0.0
        for action in range(len(values)):
            total += self.chances[action] * values[action]
        return total

    @kernel
    def weigh_all(self, values: Floats, masks: Bools, table: Floats) -> None:
        for row in range(len(values)):
            self.weigh(values[row], masks[row])
            for action in range(len(self.chances)):
                table[row, action] = self.chances[action]


class EpsilonGreedy(Exploring):
    """With chance ε, any allowed action, the greedy one included. Ties break at random."""

    def weigh(self, values: Floats, mask: Bools) -> None:
        epsilon, best = self.amount.now(), highest(values, mask)
        spread = epsilon / count_reaching(values, mask, -math.inf)
        bonus = (1.0 - epsilon) / count_reaching(values, mask, best)
        for action in range(len(values)):
            chance = spread if reaches(values, mask, action, -math.inf) else 0.0
            self.chances[action] = chance + (bonus if reaches(values, mask, action, best) else 0.0)

    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        # One draw decides whether to explore, and its place within that share decides how.
        epsilon, draw = self.amount.now(), random.uniform()
        if not rarely(draw < epsilon):
            return greedy(rule.values(x), mask, (draw - epsilon) / (1.0 - epsilon)), 1.0
        if len(mask) == 0:
            return int(draw / epsilon * len(self.chances)), 1.0
        return pick_reaching(self.chances, mask, -math.inf, draw / epsilon), 1.0


class Softmax(Exploring):
    def weigh(self, values: Floats, mask: Bools) -> None:
        best, sharpness, total = highest(values, mask), 1.0 / self.amount.now(), 0.0
        for action in range(len(values)):
            allowed = reaches(values, mask, action, -math.inf)
            self.chances[action] = math.exp((values[action] - best) * sharpness) if allowed else 0.0
            total += self.chances[action]
        for action in range(len(values)):
            self.chances[action] /= total
