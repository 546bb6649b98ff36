"""Gradient-boosted trees: grown by scikit-learn, and kept as plain arrays.

As arrays they load in any version of scikit-learn, can be checked when loaded, and predict one row quickly.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.regression.links import linked

Data = tuple[Floats, Floats]  # [features, rows] and [outputs, rows]
BLOCK = 2048  # rows that stay in the cache while every tree visits them
FINER = 2.5  # how many times smaller the final fit's steps are than the search's
BINS = 255  # scikit-learn's limit for one feature
LEAST_CHANCE = 1e-3  # a label with less in a row's target is not worth a row of its own
COMPARED = 64  # rows on which a new forest must predict as scikit-learn does


@dataclass(frozen=True)
class Forest:
    """Fitted trees, whose leaves add up to a score for each output."""

    link: str
    baseline: Floats  # for each output. The trees take the outputs in turn.
    roots: Ints
    nodes: Ints  # each node's feature (-1 for a leaf), and its left and right child
    numbers: Floats  # each node's threshold, or a leaf's value
    best_round: int = 0  # on the rows that were held out

    def values(self, x: Floats) -> Floats:
        """The predictions, [outputs, rows], for `x` of [features, rows]."""
        self.check(len(x))
        out = np.repeat(self.baseline[:, None], x.shape[1], axis=1)
        for start in range(0, x.shape[1], BLOCK):
            _add_trees(out, x, self.roots, self.nodes, self.numbers, start, min(start + BLOCK, x.shape[1]))
        if self.link == "softmax" and len(out) == 1:  # of two labels, only the second has trees
            out = np.vstack([np.zeros_like(out), out])
        return linked(self.link, out)

    def check(self, width: int) -> None:
        """Refuse trees with an index out of range or a cycle, since compiled code would follow it."""
        if self._width > width:
            raise ValueError("its trees are malformed")

    @cached_property
    def _width(self) -> float:
        """How many features the trees read, or infinity if no number would make them safe."""
        count = len(self.nodes)
        if not (
            (self.nodes.shape, self.numbers.shape) == ((count, 3), (count,))
            and self.baseline.ndim == self.roots.ndim == 1 <= len(self.baseline)
            and self.nodes.dtype == self.roots.dtype == np.int64
            and self.numbers.dtype == self.baseline.dtype == np.float64
            and ((self.roots >= 0) & (self.roots < count)).all()
            and descends(self.nodes[:, 0] >= 0, self.nodes[:, 1], self.nodes[:, 2])
        ):
            return math.inf
        return int(self.nodes[:, 0].max(initial=-1)) + 1


def descends(forks: Bools, left: Array, right: Array) -> bool:
    """Whether both children of every fork are later nodes, so that every way down ends at a leaf."""
    parents = np.flatnonzero(forks)
    children = np.array([left[parents], right[parents]])
    return bool(((children > parents) & (children < len(forks))).all())


@kernel
def _add_trees(
    out: Floats, x: Floats, roots: Ints, nodes: Ints, numbers: Floats, start: int, stop: int
) -> None:
    for tree in range(len(roots)):
        output = tree % len(out)
        for row in range(start, stop):
            node = np.uint64(roots[tree])
            while nodes[node, 0] >= 0:
                right = x[np.uint64(nodes[node, 0]), np.uint64(row)] > numbers[node]
                node = np.uint64(nodes[node, np.uint64(1 + right)])
            out[output, row] += numbers[node]


@dataclass(frozen=True)
class Boosting:
    """How to grow a forest. The link sets the loss: squared error, Poisson for "log", or else
    cross-entropy."""

    link: str
    seed: int
    leaves: int = 8
    rate: float = 0.15
    rounds: int = 200

    def other_shapes(self, larger: bool) -> list["Boosting"]:
        """Recipes that are worth trying beside this one: smaller trees and, if asked, larger ones."""
        smaller = replace(self, leaves=3, rate=0.3)
        return [replace(self, leaves=31), smaller] if larger else [smaller]

    def stopped(self, forests: list[Forest]) -> tuple["Boosting", list[Forest]]:
        """From each fold's forest, return the recipe for the final fit and the forests cut short.

        The final fit goes as far as the folds did on average, in smaller steps. Each forest is cut where the
        other folds did best, since cutting it at its own best would flatter it.
        """
        best = np.array([forest.best_round for forest in forests])
        final = replace(self, rate=self.rate / FINER, rounds=max(round(FINER * best.mean()), 1))
        stops = np.ceil((best.sum() - best) / (len(best) - 1)).astype(int)
        return final, [
            replace(f, roots=f.roots[: stop * len(f.baseline)])
            for f, stop in zip(forests, stops, strict=True)
        ]

    def on_more(self, times: float) -> "Boosting":
        """The recipe for `times` as many rows, which support larger trees and longer steps."""
        growth = min(times, 16) ** 0.25
        return replace(self, leaves=round(self.leaves * growth), rate=self.rate * growth)

    def fit(self, data: Data, held_out: Data | None = None) -> Forest:
        """Grow a forest. With `held_out` rows, it stops soon after their loss is least."""
        from sklearn import ensemble
        from threadpoolctl import threadpool_limits

        x, targets = data
        options = {
            "learning_rate": self.rate,
            "max_iter": self.rounds,
            "max_leaf_nodes": self.leaves,
            "min_samples_leaf": int(np.clip(x.shape[1] // 50, 2, 100)),
            "max_features": 0.5 if len(x) > 8 else 1.0,
            "l2_regularization": 1.0 if self.link in ("logistic", "softmax") else 0.0,
            "early_stopping": held_out is not None,
            "n_iter_no_change": 8,
            "tol": 0.0,
            "random_state": self.seed,
        }
        if self.link == "softmax" and len(targets) == 1:
            return _constant(np.ones(1))
        if self.link in ("identity", "log"):
            if not np.ptp(targets):
                return _constant(targets[:, 0])
            loss = "poisson" if self.link == "log" else "squared_error"
            model = ensemble.HistGradientBoostingRegressor(loss=loss, **options)
        else:
            model = ensemble.HistGradientBoostingClassifier(**options)
        validation = {}
        if held_out:
            x_val, y_val, weights = self._rows(*held_out)
            validation = {"X_val": x_val, "y_val": y_val, "sample_weight_val": weights}
        with threadpool_limits(1 if x.size < 10**6 else None, "openmp"):  # threads only slow a small fit
            model.fit(*self._rows(x, targets), **validation)
            best_round = int(np.argmax(model.validation_score_)) if held_out else 0
            return _verified(self.link, model, best_round, x)

    def _rows(self, x: Floats, targets: Floats) -> tuple[Floats, Any, Floats | None]:
        if self.link in ("identity", "log"):
            return x.T, targets[0], None
        # A classifier takes a row whose target is a set of chances as one weighted row per label.
        chances = np.vstack([1 - targets, targets]) if self.link == "logistic" else targets.copy()
        chances[chances.max(axis=1) < LEAST_CHANCE, 0] += LEAST_CHANCE  # every label must occur
        labels, rows = np.nonzero(chances >= LEAST_CHANCE)
        weights = chances[labels, rows]
        if (weights == 1).all():
            return x[:, rows].T, labels, None
        return _snapped(x)[:, rows].T, labels, weights


def _snapped(x: Floats) -> Floats:
    """Each value moved to the nearest of `BINS`. With more, scikit-learn bins weighted rows very slowly."""
    out = np.empty_like(x)
    for feature, snapped in zip(x, out, strict=True):
        ordered = np.sort(feature)
        marks = np.unique(ordered)
        if len(marks) > BINS:
            marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, BINS).astype(int)])
        snapped[:] = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, feature)]
    return out


def _constant(values: Floats) -> Forest:
    return Forest("identity", values.copy(), np.empty(0, np.int64), np.empty((0, 3), np.int64), np.empty(0))


def _verified(link: str, model: Any, best_round: int, x: Floats) -> Forest:
    """The trees come from private arrays, which may change, so they must predict as `model` does."""
    import sklearn

    rows = np.ascontiguousarray(x[:, :: x.shape[1] // COMPARED + 1])
    expected = model.predict(rows.T)[None] if link in ("identity", "log") else model.predict_proba(rows.T).T
    fault = ImportError(
        f"tdkit cannot read the trees of scikit-learn {sklearn.__version__}. Upgrade tdkit, install an "
        'earlier scikit-learn, or use model="linear"'
    )
    try:
        forest = _exported(link, model, best_round)
        values = forest.values(rows)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise fault from error
    if not np.allclose(values, expected[-len(values) :], rtol=0, atol=1e-6 * np.abs(expected).max()):
        raise fault
    return forest


def _exported(link: str, model: Any, best_round: int) -> Forest:
    trees = [tree.nodes for one_round in model._predictors for tree in one_round]
    baseline, sizes = model._baseline_prediction.ravel().astype(float), [len(tree) for tree in trees]
    roots, all_nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
    leaf, shift = all_nodes["is_leaf"] == 1, np.repeat(roots, sizes)
    features = np.where(leaf, -1, all_nodes["feature_idx"])
    nodes = np.column_stack([features, all_nodes["left"] + shift, all_nodes["right"] + shift]).astype(
        np.int64
    )
    numbers = np.where(leaf, all_nodes["value"], all_nodes["num_threshold"])
    return Forest(link, baseline, roots.astype(np.int64), nodes, numbers, best_round)
