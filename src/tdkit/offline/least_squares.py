"""Least squares on a log, with weights of its own for each action."""

import numpy as np
from scipy import linalg

from tdkit.core.arrays import Floats, Ints
from tdkit.offline.bases import LogInputs, Matrix, dense, fit_basis
from tdkit.offline.episodes import Episodes
from tdkit.offline.evaluation import Evaluation, Evaluator

_RIDGE = 0.01
"""In rows: too little to bias a value that the log shows, and enough to keep the others from running wild."""
_BLOCK = 2048
"""Rows whose product with an inverse is held at a time."""


class LeastSquares:
    """Fits any targets to the same rows. The last feature is a constant, which is left free."""

    def __init__(self, x: Matrix, taken: Ints, actions: int) -> None:
        self.rows = [np.flatnonzero(taken == action) for action in range(actions)]
        self.x = [x[rows] for rows in self.rows]
        ridge = np.diag(np.append(np.full(x.shape[1] - 1, _RIDGE), 1e-9))
        self.grams = [dense(own.T @ own) + ridge for own in self.x]
        self.inverses = np.asarray(np.linalg.inv(self.grams), float)

    def weights(self, targets: Floats) -> Floats:
        """[actions, features]."""
        sums = [own.T @ targets[rows] for own, rows in zip(self.x, self.rows, strict=True)]
        return np.array([inverse @ total for inverse, total in zip(self.inverses, sums, strict=True)])

    def fitted(self, weights: Floats) -> Floats:
        """Each row's value, for the action that it took."""
        values = np.empty(sum(map(len, self.rows)))
        for own, rows, own_weights in zip(self.x, self.rows, weights, strict=True):
            values[rows] = own @ own_weights
        return values


def effective_counts(x: Matrix, inverses: Floats) -> Floats:
    """[rows, actions]: 1 / xᵀ(XᵀX)⁻¹x, the rows whose mean would be as sure. On a table, the count."""
    counts = np.empty((x.shape[0], len(inverses)))
    for start in range(0, len(counts), _BLOCK):
        block = x[start : start + _BLOCK]
        for action, inverse in enumerate(inverses):
            counts[start : start + _BLOCK, action] = 1 / (block * (block @ inverse)).sum(axis=1)
    return counts


class LinearEvaluator(Evaluator):
    """Fitted Q evaluation by least squares. Its fixed point is LSTD-Q's (Lagoudakis and Parr 2003)."""

    exact = False

    def __init__(
        self, log: Episodes, gamma: float, inputs: LogInputs, bumps: bool, random: np.random.Generator
    ) -> None:
        self.log, self.gamma, actions = log, gamma, log.masks.shape[1]
        self.observations = np.concatenate([log.observations[log.firsts], log.next_observations])
        self.masks = np.concatenate([log.masks[log.firsts], log.next_masks])
        self.starts, self.following = np.split(np.arange(len(self.masks)), [len(log.firsts)])
        met = inputs(self.observations)
        self.x = fit_basis(met, actions, bumps, random)(met)
        self.current = np.roll(self.following, 1)
        self.current[log.firsts] = self.starts
        self.fit = LeastSquares(self.x[self.current], log.actions, actions)
        self.counts = effective_counts(self.x, self.fit.inverses)
        self.leverages = np.minimum(1 / self.counts[self.current, log.actions], 1)

    def behavior(self) -> Floats:
        counts = self.counts * self.masks
        chances = counts / counts.sum(axis=1, keepdims=True)
        chances[self.current] = np.eye(chances.shape[1])[self.log.actions]  # wherever the log went on
        return np.asarray(chances)

    def evaluate(self, chances: Floats, bonuses: Floats) -> Evaluation:
        fit, (actions, size) = self.fit, self.fit.inverses.shape[:2]
        discounts = self.onward(np.ones(len(chances)))
        system = np.zeros((actions, size, actions, size))
        for taken, (own, rows) in enumerate(zip(fit.x, fit.rows, strict=True)):
            system[taken, :, taken] = fit.grams[taken]
            for action in range(actions):
                shares = discounts[rows] * chances[self.following[rows], action]
                used = np.flatnonzero(shares)
                after = self.x[self.following[rows[used]]] * shares[used, None]
                system[taken, :, action] -= dense(own[used].T @ after)
        factors = linalg.lu_factor(system.reshape(actions * size, -1), overwrite_a=True)
        paid = self.targets(bonuses)
        sums = np.concatenate([own.T @ paid[rows] for own, rows in zip(fit.x, fit.rows, strict=True)])
        weights = linalg.lu_solve(factors, sums).reshape(actions, size)
        start = (self.x[self.starts].T @ chances[self.starts]).T / len(self.starts)
        visits = linalg.lu_solve(factors, start.ravel(), trans=1).reshape(actions, size)
        values = (chances * (self.x @ weights.T)).sum(axis=1) + bonuses
        return Evaluation(values, fit.fitted(weights), fit.fitted(visits))
