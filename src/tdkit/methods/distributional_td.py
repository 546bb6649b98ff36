"""Distributional TD: quantiles or expectiles of the return."""

from functools import cached_property
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, read_only
from tdkit.core.compiler import Scratch, vectorised
from tdkit.core.options import one_of, option
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.dense import DenseWeights
from tdkit.engine.weights.sparse import SparseWeights
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction
from tdkit.learners.readout import Readout

__all__ = ["DistributionalTD"]

ATOMS = 64


class Statistics(Rule):
    """Its columns are the mean, the levels asked for, and even quantiles that stand for the return."""

    weights: DenseWeights | SparseWeights
    step_size: StepSize
    levels: Final[Floats]  # of each column
    first_atom: Final[int]
    expectiles: Final[bool]
    automatic: Final[bool]
    gamma: Final[float]
    targets: Scratch
    changes: Scratch
    seen: float = 0.0
    spread: float = 0.0  # the mean of |δ|. A quantile moves by signs, so its step needs the rewards' unit.

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        targets = self.targets[: 1 if terminated else len(self.targets)]
        mean = reward
        if terminated:
            targets[0] = reward
        else:
            mean += self.gamma * self.impute(self.weights.values(after.x), reward)
        values, changes = self.weights.values(now.x), self.changes
        changes[0] = error = mean - values[0]
        self.seen += 1.0
        self.spread += (abs(error) - self.spread) / self.seen
        for column in range(1, len(changes)):
            value, level, asked = values[column], self.levels[column], column < self.first_atom
            if asked and self.expectiles:
                changes[column] = self.expectile_error(targets, value, level)
            else:
                unit = self.spread if self.automatic or not asked else 1.0
                changes[column] = unit * (level - self.share_below(targets, value))
        alpha = self.step_size.whole(self.weights, now.x, 0, 0.0, now.ratio)
        self.weights.add_all(now.x, changes, alpha * now.ratio)
        return float(error)

    @vectorised
    def impute(self, ahead: Floats, reward: float) -> float:
        """Fill `targets` with equally likely returns, and give the next state's mean."""
        atoms, total = ahead[self.first_atom :], 0.0
        for j in range(len(atoms)):
            total += atoms[j]
        # Quantiles lose the tails' share of the mean, on which expectiles depend.
        shift = ahead[0] - total / len(atoms) if self.expectiles else 0.0
        for j in range(len(atoms)):
            self.targets[j] = reward + self.gamma * (atoms[j] + shift)
        return float(ahead[0])

    def share_below(self, targets: Floats, value: float) -> float:
        below = 0
        for j in range(len(targets)):
            below += targets[j] < value
        return below / len(targets)

    @vectorised
    def expectile_error(self, targets: Floats, value: float, level: float) -> float:
        total = 0.0
        for j in range(len(targets)):
            gap = targets[j] - value
            total += gap * (level if gap > 0.0 else 1.0 - level)
        return 2.0 * total / len(targets)


def _midpoints(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def _levels(name: str, value: Any) -> tuple[float, ...]:
    if np.ndim(value) == 0 and not 0 < checks.number(name, value) < 1:
        value = _midpoints(checks.integer(name, value, 1, 10_000))
    levels = np.atleast_1d(checks.finite(name, value))
    if levels.ndim != 1 or not 0 < len(levels) <= 10_000:
        raise ValueError(f"{name} must be a count, or a list of up to 10,000 numbers between 0 and 1")
    checks.require(name, levels, (levels > 0) & (levels < 1), "between 0 and 1")
    return tuple(levels.tolist())


class DistributionalTD(Prediction):
    """Learns quantiles or expectiles of the return, as well as its mean (Dabney et al. 2018 and 2020).

    For the statistic θ at level τ, with δ = r + γ G' - θ averaged over the next state's returns G':

        quantile:  θ += α (τ - [δ < 0])        expectile:  θ += 2 α |τ - [δ < 0]| δ

    A statistic that bootstraps from itself is wrong after the first step. So G' ranges over 64 evenly spaced
    quantiles, which are learned alongside. The expectile at τ = 0.5 is exactly TD(0)'s value.

    >>> critic = td.DistributionalTD("tdkit/RandomWalk-v0", gamma=1.0, levels=[0.25, 0.75], seed=0)
    >>> history = critic.learn(episodes=20_000)
    >>> abs(critic.distribution(2)).round().tolist()  # half of the walks pay 0, and half pay 1
    [0.0, 1.0]
    """

    statistic: str = option(
        default="quantile", help="quantile or expectile.", check=one_of("quantile", "expectile")
    )
    levels: Any = option(
        default=(0.1, 0.25, 0.5, 0.75, 0.9), help="Levels between 0 and 1, or how many.", check=_levels
    )

    def rule(self, kit: Kit) -> Rule:
        levels = np.concatenate([[0.5], self.levels, _midpoints(ATOMS)])
        weights = kit.linear(len(levels))
        weights.write(kit.initial_weights())
        return Statistics(
            weights=weights,
            step_size=kit.step_size(),
            levels=levels,
            first_atom=1 + len(self.levels),
            expectiles=self.statistic == "expectile",
            automatic=kit.options["alpha"] == "auto",
            gamma=self.gamma,
            targets=np.zeros(ATOMS),
            changes=np.zeros(len(levels)),
        )

    def distribution(self, observation: Any) -> Floats:
        """The statistic at each of `levels`."""
        return self._statistics.rows([observation])[0, 1:]

    @property
    def distributions(self) -> Floats:
        """`[states, levels]`: a read-only copy."""
        return read_only(self._statistics.table()[:, 1:])

    @cached_property
    def _statistics(self) -> Readout:
        return Readout(self._kit, self._learned_weights(), columns=1 + len(self.levels))
