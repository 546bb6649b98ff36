"""A penalised regression of one rate on the terms of `design.py`, by Newton's method.

Each group g of weights has its own ridge penalty, set from the data as by MacKay (1992):

    penalty_g = CAUTION × dispersion_g × (degrees of freedom of g) / |w_g|²

One ending follows many rows, so it is counted many times. The dispersion allows for that: it is the ratio of
the weights' variance over independent units (the sandwich) to what the likelihood alone would claim. A group
that the data do not support thus shrinks to nothing, and is not carried into the tail.

It is written here because the design is a product of rows and bands. Spelled out for scikit-learn, it would
be as many times larger as there are bands.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, sparse

from tdkit.core.arrays import Floats, Ints

CAUTION = 2.0
"""A group stays only if its weights' squares are about this many times what noise would give."""
WIDEST_SPREAD = 10.0
"""Of a weight. It keeps them finite where the features separate the endings from the rest."""
MOST_STEPS = 25
TOLERANCE = 2e-3
"""Newton's method stops when the fitted counts move by less than this share."""
NEAR = 0.1
"""The penalties are learned once they move by less than this."""
UPDATES = 3
"""Of the penalties, for each Newton step."""
MOST_CLUSTERS = 500
"""Units are pooled into this many, which is plenty for a variance."""
MOST_HALVINGS = 12
"""Of a Newton step that does not lower the loss."""
LEAST_PENALTY, MOST_PENALTY, CONSTANTS_PENALTY = 1e-8, 1e4, 1e-13
"""As shares of the Hessian's entry for the constant. They keep it invertible, and leave the constant free."""


@dataclass(frozen=True)
class Design:
    """The weights are those of `features` for each of the `fades` in turn, and then those of each table."""

    features: Floats
    """[terms, rows]"""
    fades: Floats
    """[fades, bands]"""
    levels: list[Ints]
    """For each clock, every row's reading."""
    tables: list[Floats]
    """For each clock, [readings, bands, terms]. The first term of the first is the constant."""
    groups: Ints
    """Of each weight. Those in the constant's group keep the penalty that they start with."""
    spreads: Floats
    """How large each weight is taken to be, before the penalties have been learned."""
    unit: Ints
    """Of each row."""

    @property
    def constant(self) -> int:
        """The place of the constant among the weights."""
        return len(self.fades) * len(self.features)

    def split(self, weights: Floats) -> tuple[Floats, list[Floats]]:
        """The weights of the features as [terms, bands], and each clock's effect as [readings, bands]."""
        sizes = [self.constant, *(table.shape[2] for table in self.tables)]
        own, *others = np.split(weights, np.cumsum(sizes)[:-1])
        effects = [table @ part for table, part in zip(self.tables, others, strict=True)]
        return own.reshape(len(self.fades), -1).T @ self.fades, effects

    def scores(self, weights: Floats, bands: int) -> Floats:
        """[rows, bands], for the first `bands`."""
        slopes, effects = self.split(weights)
        out = self.features.T @ slopes[:, :bands]
        for effect, levels in zip(effects, self.levels, strict=True):
            out += effect[levels, :bands]
        return out

    @cached_property
    def _clusters(self) -> Ints:
        return self.unit % MOST_CLUSTERS

    def gradients(self, residuals: Floats) -> Floats:
        """[clusters, weights]: each cluster's sum of residuals times terms."""
        bands, count = residuals.shape[1], self._clusters.max() + 1
        by_fade = self.fades[:, :bands] @ residuals.T
        parts = [_summing(self._clusters, count, weights) @ self._by_row for weights in by_fade]
        for table, levels in zip(self.tables, self.levels, strict=True):
            sums = _summing(self._clusters * len(table) + levels, count * len(table)) @ residuals
            parts.append(sums.reshape(count, -1) @ table[:, :bands].reshape(-1, table.shape[2]))
        return np.hstack(parts)

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.features.T)

    def hessian(self, weights: Floats) -> Floats:
        """The sum, over rows and bands, of `weights` times the outer product of the terms.

        It is made in blocks: fades by fades, fades by clocks, and clocks by clocks.
        """
        bands, x = weights.shape[1], self._by_row
        fades, tables = self.fades[:, :bands], [table[:, :bands] for table in self.tables]
        blocks = {}
        for r, s in combinations_with_replacement(range(len(fades)), 2):
            scaled = x * np.sqrt(weights @ (fades[r] * fades[s]))[:, None]
            blocks[r, s] = scaled.T @ scaled
        for c, (table, levels) in enumerate(zip(tables, self.levels, strict=True)):
            sums = np.array([x[levels == level].T @ weights[levels == level] for level in range(len(table))])
            for r, fade in enumerate(fades):
                blocks[r, len(fades) + c] = np.tensordot(sums * fade, table, ([0, 2], [0, 1]))
        for c, d in combinations_with_replacement(range(len(tables)), 2):
            one, other = tables[c], tables[d]
            sums = _summing(self.levels[c] * len(other) + self.levels[d], len(one) * len(other)) @ weights
            inner = sums.reshape(len(one), len(other), bands).transpose(2, 0, 1) @ other.transpose(1, 0, 2)
            blocks[len(fades) + c, len(fades) + d] = np.tensordot(one, inner, ([0, 1], [1, 0]))
        order = range(len(fades) + len(tables))
        return np.block([[blocks[i, j] if i <= j else blocks[j, i].T for j in order] for i in order])


def _summing(bins: Ints, count: int, weights: Floats | None = None) -> sparse.csc_array:
    """The matrix that adds up the rows in each bin."""
    data = np.ones(len(bins)) if weights is None else weights
    return sparse.csc_array((data, bins, np.arange(len(bins) + 1)), shape=(count, len(bins)))


def rate_of(link: str, scores: Floats) -> Floats:
    """The rate per tick, by the inverse of the link."""
    if link == "identity":
        return scores
    odds = np.exp(np.minimum(scores, 100))
    return odds if link == "log" else np.asarray(odds / (1 + odds))


def regress(design: Design, link: str, counts: Floats, exposure: Floats, folds: int) -> Floats:
    """[1 + folds, weights]: the fit, and one Newton step from it towards the fit without each fold of units.

    `counts` and `exposure` are [rows, bands]. The link is "logit" for a hazard, "log" for amounts that are
    never negative, or "identity".
    """
    bands, weights = counts.shape[1], np.zeros(len(design.groups))
    weights[design.constant] = _score_of(link, counts.sum() / max(exposure.sum(), 1e-300))
    if not counts.any():
        return np.tile(weights, (1 + folds, 1))
    # The size of a weight that means much: 1 on a logarithmic scale, or else that of the amounts.
    size = 1.0
    if link == "identity":
        size = np.sqrt((counts**2 / np.maximum(exposure, 1e-300)).sum() / exposure.sum())
    scores, penalties, is_near = design.scores(weights, bands), None, False
    for _ in range(MOST_STEPS):
        rates = rate_of(link, scores)
        fitted = exposure * rates
        variances = {"identity": exposure, "log": fitted, "logit": fitted * (1 - rates)}[link]
        local = _Quadratic(design, weights, design.hessian(variances), design.gradients(counts - fitted))
        if penalties is None:
            penalties = local.first_penalties(size)
        if is_near:  # until then the residuals are misfit, and would pass for noise
            for _ in range(UPDATES):
                penalties = local.learned_penalties(penalties, link, size)
        solution, inverse = local.solve(penalties)
        step = solution - weights
        before = _loss(link, scores, counts, exposure) + penalties @ weights**2 / 2
        change = design.scores(step, bands)
        for share in 0.5 ** np.arange(MOST_HALVINGS):
            trial = weights + share * step
            if _loss(link, scores + share * change, counts, exposure) + penalties @ trial**2 / 2 <= before:
                break
        weights, scores = trial, scores + share * change
        moved = share * (variances * np.abs(change)).sum() / (size * variances.sum())
        if is_near and moved < TOLERANCE:
            break
        is_near = is_near or moved < NEAR
    by_fold = _summing(np.arange(len(local.noise)) % folds, folds) @ local.noise
    return np.vstack([weights, weights - by_fold @ inverse * folds / (folds - 1)])


def _score_of(link: str, rate: float) -> float:
    """The inverse of `rate_of`, kept finite at rates of 0 and 1."""
    if link == "identity":
        return rate
    rate = max(rate, 1e-30)
    return float(np.log(rate if link == "log" else rate / max(1 - rate, 1e-6)))


@dataclass(frozen=True)
class _Quadratic:
    """The loss near `weights`, as Newton's method sees it."""

    design: Design
    weights: Floats
    hessian: Floats
    gradients: Floats
    """[clusters, weights]"""

    @cached_property
    def noise(self) -> Floats:
        """How each cluster's gradient differs from the mean."""
        return np.asarray(self.gradients - self.gradients.mean(axis=0))

    @property
    def _scale(self) -> float:
        return float(self.hessian[self.design.constant, self.design.constant])

    def solve(self, penalties: Floats) -> tuple[Floats, Floats]:
        """The best weights under these penalties, and the inverse of the penalised Hessian."""
        inverse = linalg.inv(self.hessian + np.diag(penalties), check_finite=False)
        return inverse @ (self.gradients.sum(axis=0) + self.hessian @ self.weights), inverse

    def first_penalties(self, size: float) -> Floats:
        """Those that go with the design's spreads. Data without noise still get a little dispersion."""
        dispersion = max((self.gradients**2).sum() / np.trace(self.hessian), 1e-6 * size**2)
        penalties: Floats = dispersion / (self.design.spreads * size) ** 2
        penalties[self.design.constant] = CONSTANTS_PENALTY * self._scale
        return penalties

    def learned_penalties(self, penalties: Floats, link: str, size: float) -> Floats:
        """One update by the formula at the head of this module."""
        groups, (solution, inverse) = self.design.groups, self.solve(penalties)
        freedom = np.maximum(np.bincount(groups, (inverse * self.hessian).sum(axis=1)), 1e-12)
        claimed = np.bincount(groups, np.diag(inverse) - inverse**2 @ penalties)
        observed = np.bincount(groups, ((self.noise @ inverse) ** 2).sum(axis=0))
        dispersion = observed / np.maximum(claimed, 1e-300)
        if link == "logit":  # endings are never steadier than chance
            dispersion = np.maximum(dispersion, 1.0)
        learned = CAUTION * dispersion * freedom / np.maximum(np.bincount(groups, solution**2), 1e-200)
        lowest = np.maximum(dispersion / (WIDEST_SPREAD * size) ** 2, LEAST_PENALTY * self._scale)
        learned = np.clip(learned, lowest, MOST_PENALTY * self._scale)[groups]
        return np.where(groups == groups[self.design.constant], penalties, learned)


def _loss(link: str, scores: Floats, counts: Floats, exposure: Floats) -> float:
    if link == "identity":
        cumulant = scores**2 / 2
    else:
        odds = rate_of("log", scores)
        cumulant = odds if link == "log" else np.log1p(odds)
    return float(np.vdot(exposure, cumulant) - np.vdot(counts, scores))
