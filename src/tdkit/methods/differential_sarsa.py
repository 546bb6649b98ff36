"""Differential SARSA."""

from typing import Any

from tdkit.engine.clock import Timed
from tdkit.engine.rules.base import Moment, Rule, Wrapper
from tdkit.experience.log import Log
from tdkit.experience.transitions import Transitions
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.methods.sarsa import Sampled

__all__ = ["DifferentialSarsa"]

_BETA = 0.001

_TERMINATES = (
    "DifferentialSarsa is for tasks that never end, and this one terminates: the reward per step says "
    "nothing of how soon or how well. Use td.Sarsa. To seek that across episodes anyway, give beta=0.001."
)


class Centered(Wrapper):
    """Gives another rule each reward less the average."""

    beta: Timed
    average: float = 0.0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.inner.update(now, reward - self.average, terminated, after)
        self.average += self.beta.now() * error
        return error


class AutoCentered(Centered):
    """Starts from the plain mean of the rewards, so that a constant added to them changes nothing else."""

    terminated: bool = False

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        steps = self.beta.clock.steps
        if steps == 0:
            self.average = reward
        error = self.inner.update(now, reward - self.average, terminated, after)
        self.average += max(self.beta.now(), 1.0 / (steps + 1)) * error
        self.terminated = terminated
        return error

    def waiting(self) -> bool:
        return self.terminated

    def attend(self) -> None:
        self.terminated = False
        raise ValueError(_TERMINATES)


class DifferentialSarsa(Control):
    """SARSA for tasks that never end: it seeks the most reward per step (Sutton and Barto 2018, 10.3).

        δ = r - R̄ + Q(s', a') - Q(s, a),    R̄ += β δ,    w += α δ z

    `gamma` is 1 by default. Below that, this is SARSA with reward centering (Naik et al. 2024).
    By default β falls as 1/t to 0.001, and a task that terminates is refused: the reward per step says
    nothing of how soon an episode ends. Given `beta`, it takes a termination as the equation does.

    >>> agent = td.DifferentialSarsa("tdkit/AccessControl-v0", beta=0.0001, seed=0)
    >>> history = agent.learn(steps=2_000_000)
    >>> 2.5 < agent.average_reward < 2.8
    True
    """

    lam: float = shared.lam()
    trace: str = shared.trace()
    gamma: float = 1.0
    beta: Any = shared.beta(None)

    def rule(self, kit: Kit) -> Rule:
        inner = kit.bootstrapping(Sampled())
        if kit.options["beta"] is not None:
            return Centered(weights=inner.weights, inner=inner, beta=kit.setting("beta"))
        if self.problem.terminates:
            raise ValueError(_TERMINATES)
        return AutoCentered(weights=inner.weights, inner=inner, beta=Timed(kit.clock, _BETA, _BETA))

    def _complete(self, log: Log, given: Transitions) -> Log:
        if self.beta is None and log.terminated.any():
            raise ValueError(_TERMINATES)
        return super()._complete(log, given)

    @property
    def average_reward(self) -> float:
        """The estimate of the reward per step."""
        assert isinstance(self.feeder.agent.rule, Centered)
        return self.feeder.agent.rule.average
