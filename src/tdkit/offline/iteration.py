"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), by least squares or boosted trees.

Each round fits every action's value to the targets r + γ max q(s', ·). Least squares extrapolates, so a
value that rests on n rows is averaged with one imaginary row that has the lowest target:

    q = (n fitted + lowest) / (n + 1)
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.offline.bases import BumpBasis, LogInputs, Matrix, ScaledBasis, dense, fit_basis
from tdkit.offline.caution import Judged, trusted
from tdkit.offline.episodes import Episodes
from tdkit.offline.least_squares import LeastSquares, effective_counts
from tdkit.regression.forest import Boosting, Forest

_HORIZONS = 7
"""Rounds, in horizons. What is left out then is under a thousandth of a value."""
_MOST_ROUNDS = {False: 10_000, True: 100}
"""By default, for least squares and for trees, whose rounds take a hundred times as long."""
_SETTLED = 1e-5
"""The change in a round, as a share of the values' range, at which there is no more to learn."""


@dataclass(frozen=True)
class FeatureQ:
    """Action values from linear `weights` or, if there are any, from a forest for each action."""

    basis: ScaledBasis | BumpBasis
    inverses: Floats
    weights: Floats
    forests: list[Forest]
    caution: float
    lowest: float
    highest: float

    @classmethod
    def fit(
        cls,
        log: Episodes,
        inputs: LogInputs,
        *,
        gamma: float,
        caution: float,
        bumps: bool,
        trees: bool,
        rounds: int | None,
        random: np.random.Generator,
    ) -> Self:
        """Iterate until the values settle, or for `rounds`. The basis gives the counts, even for trees."""
        now, after, actions = inputs(log.observations), inputs(log.next_observations), log.masks.shape[1]
        if trees:
            now, after = dense(now), dense(after)
        basis = fit_basis(now, actions, bumps or trees, random)
        squares, x = LeastSquares(basis(now), log.actions, actions), basis(after)
        counts = effective_counts(x, squares.inverses)
        allowed = trusted(counts, log.next_masks, caution)
        worst, best = log.bounds(gamma)
        boosting = Boosting("identity", seed=int(random.integers(2**31)), leaves=31, rate=0.3, rounds=30)
        model = cls(basis, squares.inverses, np.zeros((0, 0)), [], caution, lowest=worst, highest=best)
        values = np.zeros(len(log)).clip(worst, best)
        for _ in range(rounds or min(math.ceil(_HORIZONS * log.horizon(gamma)), _MOST_ROUNDS[trees])):
            targets = log.rewards + gamma * values * ~log.terminated
            model = replace(model, lowest=max(worst, float(targets.min())))
            if trees:
                model = replace(model, forests=[_grow(boosting, now, targets, rows) for rows in squares.rows])
            else:
                model = replace(model, weights=squares.weights(targets))
            before, values = values, model._values(after, x, counts).max(axis=1, where=allowed, initial=worst)
            if abs(values - before).max() <= _SETTLED * np.ptp(values):
                break
        return model

    def judge(self, inputs: Matrix) -> Judged:
        """For the inputs of some observations."""
        inputs = dense(inputs) if self.forests else inputs
        x = self.basis(inputs)
        counts = effective_counts(x, self.inverses)
        return Judged(self._values(inputs, x, counts), counts)

    def _values(self, inputs: Matrix, x: Matrix, counts: Floats) -> Floats:
        # Clipping keeps the iteration from diverging.
        if self.forests:
            columns = np.ascontiguousarray(inputs.T)
            fitted = np.column_stack([forest.values(columns)[0] for forest in self.forests])
            return fitted.clip(self.lowest, self.highest)
        gains = (x @ self.weights.T).clip(self.lowest, self.highest) - self.lowest
        return np.asarray(self.lowest + gains * counts / (counts + self.caution))


def _grow(boosting: Boosting, inputs: Floats, targets: Floats, rows: Array) -> Forest:
    if not len(rows):  # the action is never chosen, so any value will do
        rows = np.zeros(1, int)
    return boosting.fit((np.ascontiguousarray(inputs[rows].T), targets[None, rows]))
