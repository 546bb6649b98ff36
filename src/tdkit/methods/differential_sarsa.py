"""Differential SARSA."""

from typing import Any

from tdkit.engine.clock import Timed
from tdkit.engine.rules.base import Moment, Rule, Wrapper
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.methods.sarsa import Sampled

__all__ = ["DifferentialSarsa"]


class Centered(Wrapper):
    """Gives another rule each reward less the average."""

    beta: Timed
    average: float = 0.0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.inner.update(now, reward - self.average, terminated, after)
        self.average += self.beta.now() * error
        return error


class DifferentialSarsa(Control):
    """SARSA for tasks that never end: it seeks the most reward per step (Sutton and Barto 2018, 10.3).

        δ = r - R̄ + Q(s', a') - Q(s, a),    R̄ += β δ,    w += α δ z

    `gamma` is 1 by default. Below that, this is SARSA with reward centering (Naik et al. 2024).

    >>> agent = td.DifferentialSarsa("tdkit/AccessControl-v0", beta=0.0001, seed=0)
    >>> history = agent.learn(steps=2_000_000)
    >>> 2.5 < agent.average_reward < 2.8
    True
    """

    lam: float = shared.lam()
    trace: str = shared.trace()
    gamma: float = 1.0
    beta: Any = shared.beta(0.001)

    def rule(self, kit: Kit) -> Rule:
        inner = kit.bootstrapping(Sampled())
        return Centered(weights=inner.weights, inner=inner, beta=kit.setting("beta"))

    @property
    def average_reward(self) -> float:
        """The estimate of the reward per step."""
        assert isinstance(self.feeder.agent.rule, Centered)
        return self.feeder.agent.rule.average
