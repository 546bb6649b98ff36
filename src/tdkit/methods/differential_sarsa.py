"""Differential SARSA."""

from typing import Any

from tdkit.core.options import option
from tdkit.engine.clock import Timed
from tdkit.engine.rules.base import Moment, Rule
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.shared_options import WithTraces
from tdkit.methods.sarsa import Sampled

__all__ = ["DifferentialSarsa"]


class Centered(Rule):
    """Gives another rule each reward less the average."""

    inner: Rule
    beta: Timed
    average: float = 0.0

    def chooses_first(self) -> bool:
        return self.inner.chooses_first()

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.inner.update(now, reward - self.average, terminated, after)
        self.average += self.beta.now() * error
        return error

    def finish(self, terminated: bool, last: Moment) -> float:
        return self.inner.finish(terminated, last)


class DifferentialSarsa(WithTraces, Control):
    """SARSA for tasks that never end: it seeks the most reward per step (Sutton and Barto 2018, 10.3).

        δ = r - R̄ + Q(s', a') - Q(s, a),    R̄ += β δ,    w += α δ z

    `gamma` is 1 by default. Below that, this is SARSA with reward centering (Naik et al. 2024).

    >>> agent = td.DifferentialSarsa("tdkit/AccessControl-v0", beta=0.0001, seed=0)
    >>> history = agent.learn(steps=2_000_000)
    >>> 2.5 < agent.average_reward < 2.8
    True
    """

    gamma: float = 1.0
    beta: Any = option(default=0.001, help="The step size of the secondary weights or the average reward.")

    def rule(self, kit: Kit) -> Rule:
        inner = kit.bootstrapping(Sampled())
        return Centered(inner.weights, inner, kit.setting("beta"))

    @property
    def average_reward(self) -> float:
        """The estimate of the reward per step."""
        assert isinstance(self._agent.rule, Centered)
        return self._agent.rule.average
