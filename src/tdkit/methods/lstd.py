"""Least-squares TD(λ)."""

from collections.abc import Callable
from functools import cached_property
from typing import Final

import numpy as np

from tdkit.core.arrays import Floats, check_fits
from tdkit.core.compiler import flat
from tdkit.core.options import not_negative, option
from tdkit.engine.clock import Clock
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.weights.base import Weights
from tdkit.engine.weights.dense import DenseWeights
from tdkit.engine.weights.sparse import SparseWeights
from tdkit.engine.weights.vectors import add_scaled, rescale
from tdkit.learners import shared_options as shared
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction
from tdkit.planning.least_squares import solve_fixed_point

__all__ = ["LSTD"]

_FIRST_SOLVE = 64  # steps, or one for each feature if that is more


class Sums(Rule):
    """Adds up A and b. Its own weights serve only the TD error, and are solved for as the steps double."""

    a: DenseWeights | SparseWeights  # transposed
    trace: DenseWeights | SparseWeights
    b: Floats
    prior: Floats
    clock: Clock
    gamma: Final[float]
    lam: Final[float]
    penalty: Final[float]
    due: int

    def spans_steps(self) -> bool:
        return self.lam > 0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        z = flat(self.trace.w)
        rescale(z, now.ratio * self.gamma * self.lam)
        self.trace.add(now.x, 0, now.ratio)
        self.a.add_all(now.x, z, 1.0)
        add_scaled(self.b, reward, z)
        if terminated:
            return reward - self.weights.value(now.x, 0)
        self.a.add_all(after.x, z, -self.gamma)
        return reward + self.gamma * self.weights.value(after.x, 0) - self.weights.value(now.x, 0)

    def finish(self, terminated: bool, last: Moment) -> float:
        self.trace.shrink(0.0)
        return 0.0

    def waiting(self) -> bool:
        return self.clock.steps >= self.due

    def attend(self) -> None:
        self.weights.write(self.solution())
        self.due = 2 * self.clock.steps

    def solution(self) -> Floats:
        """Weights that no step has marked keep their initial values."""
        a, weights = self.a.read().T, self.prior.copy()
        marked = np.flatnonzero(a.any(axis=1))
        left = (self.b - a @ self.prior)[marked]
        weights[marked] += solve_fixed_point(a[np.ix_(marked, marked)], left, self.penalty)
        return weights[:, None]


class LSTD(Prediction):
    """Solves for the weights at which TD(λ)'s increments so far would sum to zero (Boyan 2002).

        A += z (x - γ x')ᵀ,    b += z r,    (A + penalty I) w = b

    It has no step size and wastes no data, but holds features² numbers, and solves when it is read. The
    penalty pulls toward the initial weights. `td_error` uses a solution that is renewed as the steps double.

    >>> chain = gymnasium.make("tdkit/BoyanChain-v0").unwrapped
    >>> critic = td.LSTD(chain, gamma=1.0, features=td.features.Table(chain.features), seed=0)
    >>> history = critic.learn(episodes=1000)
    >>> (critic.weights.round() + 0).tolist()
    [-24.0, -16.0, -8.0, 0.0]
    """

    lam: float = shared.lam()
    penalty: float = option(default=0.0, help="The ridge penalty.", check=not_negative)
    _solved_at = None  # the steps that the shown weights account for

    def rule(self, kit: Kit) -> Rule:
        size, weights = kit.encoder.size, kit.weights()
        if kit.options["alpha"] != "auto":
            raise ValueError("LSTD has no step size, so it takes no alpha. Its one setting is penalty.")
        check_fits(f"LSTD's matrix of {size:,} features squared", 40 * size**2, "Use fewer, or td.TD.")
        return Sums(
            weights=weights,
            a=kit.linear(size),
            trace=kit.linear(1),
            b=np.zeros(size),
            prior=weights.read()[:, 0],
            clock=kit.clock,
            gamma=self.gamma,
            lam=self.lam,
            penalty=self.penalty,
            due=max(size, _FIRST_SOLVE),
        )

    @cached_property
    def _solved(self) -> Weights:
        self._solved_at = None
        return self._kit.linear(1)

    @property
    def _sums(self) -> Sums:
        assert isinstance(self.feeder.agent.rule, Sums)
        return self.feeder.agent.rule

    def _learned_weights(self) -> Weights:
        return self._solved

    def refresher(self) -> Callable[[], None]:
        return self._refresh

    def _refresh(self) -> None:
        if self._solved_at != self.total_steps:
            self._solved.write(self._sums.solution())
            self._solved_at = self.total_steps

    def _write(self, weights: Floats) -> None:
        raise ValueError("LSTD's weights follow from its sums, so they cannot be set. Use initial_value.")
