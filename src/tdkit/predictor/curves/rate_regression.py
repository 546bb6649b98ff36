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
        """The sum, over rows and bands, of `weights` times the outer product of the terms."""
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
    bands = counts.shape[1]
    level = counts.sum() / max(exposure.sum(), 1e-300)
    weights = np.zeros(len(design.groups))
    if link != "identity":
        level = max(level, 1e-30)
        level = np.log(level / max(1 - level, 1e-6) if link == "logit" else level)
    weights[design.constant] = level
    if not counts.any():
        return np.tile(weights, (1 + folds, 1))
    # The size of a weight that means much: 1 on a logarithmic scale, or else that of the amounts.
    size = (
        np.sqrt((counts**2 / np.maximum(exposure, 1e-300)).sum() / exposure.sum())
        if link == "identity"
        else 1
    )
    scores, penalties, updates = design.scores(weights, bands), None, 0
    for _ in range(MOST_STEPS):
        rates = rate_of(link, scores)
        fitted = exposure * rates
        variances = {"identity": exposure, "log": fitted, "logit": fitted * (1 - rates)}[link]
        hessian, gradients = design.hessian(variances), design.gradients(counts - fitted)
        if penalties is None:
            dispersion = max((gradients**2).sum() / np.trace(hessian), 1e-6 * size**2)
            penalties = dispersion / (design.spreads * size) ** 2
            penalties[design.constant] = 1e-13 * hessian[design.constant, design.constant]
        least = 1.0 if link == "logit" else 0.0  # endings are never steadier than chance
        step, penalties, inverse = _newton(
            design, hessian, gradients, weights, penalties, least, size, updates
        )
        before = _loss(link, scores, counts, exposure) + penalties @ weights**2 / 2
        change = design.scores(step, bands)
        for share in 0.5 ** np.arange(12):
            trial = weights + share * step
            if _loss(link, scores + share * change, counts, exposure) + penalties @ trial**2 / 2 <= before:
                break
        weights, scores = trial, scores + share * change
        moved = share * (variances * np.abs(change)).sum() / (size * variances.sum())
        if updates and moved < TOLERANCE:
            break
        if moved < NEAR:  # until then the residuals are misfit, and would pass for noise
            updates = UPDATES
    gradients -= gradients.mean(axis=0)
    by_fold = _summing(np.arange(len(gradients)) % folds, folds) @ gradients
    return np.vstack([weights, weights - by_fold @ inverse * folds / (folds - 1)])


def _newton(
    design: Design,
    hessian: Floats,
    gradients: Floats,
    weights: Floats,
    penalties: Floats,
    least: float,
    size: float,
    updates: int,
) -> tuple[Floats, Floats, Floats]:
    """A step, the penalties after a few updates at this Hessian, and the inverse of the penalised Hessian."""
    groups, pull = design.groups, gradients.sum(axis=0) + hessian @ weights
    spread = gradients - gradients.mean(axis=0)
    scale = hessian[design.constant, design.constant]
    for update in range(updates + 1):
        inverse = linalg.inv(hessian + np.diag(penalties), assume_a="pos", check_finite=False)
        solution = inverse @ pull
        if update == updates:
            break
        freedom = np.maximum(np.bincount(groups, (inverse * hessian).sum(axis=1)), 1e-12)
        claimed = np.bincount(groups, np.diag(inverse) - inverse**2 @ penalties)
        observed = np.bincount(groups, ((spread @ inverse) ** 2).sum(axis=0))
        dispersion = np.maximum(observed / np.maximum(claimed, 1e-300), least)
        learned = CAUTION * dispersion * freedom / np.maximum(np.bincount(groups, solution**2), 1e-200)
        lowest = np.maximum(dispersion / (WIDEST_SPREAD * size) ** 2, 1e-8 * scale)
        learned = np.clip(learned, lowest, 1e4 * scale)[groups]
        penalties = np.where(groups == groups[design.constant], penalties, learned)
    return solution - weights, penalties, inverse


def _loss(link: str, scores: Floats, counts: Floats, exposure: Floats) -> float:
    if link == "identity":
        cumulant = scores**2 / 2
    else:
        odds = rate_of("log", scores)
        cumulant = odds if link == "log" else np.log1p(odds)
    return float(np.vdot(exposure, cumulant) - np.vdot(counts, scores))
