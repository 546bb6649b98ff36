"""Double Q-learning."""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.compiler import Scratch
from tdkit.core.random import Random
from tdkit.engine.policies import greedy
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.base import Weights
from tdkit.export.values import values_of
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled

__all__ = ["DoubleQLearning"]


class Pair(Weights):
    """Two sets of weights, seen as their mean."""

    first: Weights
    second: Weights
    outputs: Scratch

    def values(self, x: Any) -> Floats:
        first, second = self.first.values(x), self.second.values(x)
        for action in range(len(self.outputs)):
            self.outputs[action] = 0.5 * (first[action] + second[action])
        return self.outputs

    def read(self) -> Floats:
        return 0.5 * (self.first.read() + self.second.read())

    def write(self, weights: Any) -> None:
        self.first.write(weights)
        self.second.write(weights)


@values_of.register(Pair)
def _exported(pair: Pair, x: Any) -> Any:
    return (values_of(pair.first, x) + values_of(pair.second, x)) * 0.5


class Double(Rule):
    weights: Pair
    first_step: StepSize
    second_step: StepSize
    coin: Random
    gamma: Final[float]

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        draw, pair = 2.0 * self.coin.uniform(), self.weights
        heads = draw < 1.0
        chooser, judge = (pair.first, pair.second) if heads else (pair.second, pair.first)
        ahead = 0.0
        if not terminated:
            best = greedy(chooser.values(after.x), after.mask, draw if heads else draw - 1.0)
            ahead = judge.value(after.x, best)
        error = reward + self.gamma * ahead - chooser.value(now.x, now.action)
        (self.first_step if heads else self.second_step).credit(chooser, now.x, now.action, 0.0, 1.0, error)
        return error


class DoubleQLearning(Levelled, Control):
    """Q-learning without its upward bias: one table picks the best action, and the other values it.

        δ = r + γ Q₂(s', argmax Q₁(s', ·)) - Q₁(s, a),    with the roles decided by a coin (van Hasselt 2010)

    It acts on the mean of the two tables, which is what `q` shows.

    >>> agent = td.DoubleQLearning("tdkit/MaximizationBias-v0", gamma=1.0, seed=0)
    >>> history = agent.learn(episodes=10_000)
    >>> agent.act(0)  # right
    1
    """

    buffer: int | None = shared.buffer()
    replays: int | None = shared.replays()

    def rule(self, kit: Kit) -> Rule:
        pair = Pair(kit.weights(), kit.weights(), np.zeros(kit.actions))
        double = Double(
            weights=pair,
            first_step=kit.step_size(),
            second_step=kit.step_size(),
            coin=kit.chance,
            gamma=self.gamma,
        )
        return self._levelled(kit, kit.replaying(double))

    def _any_behavior(self) -> bool:
        return True
