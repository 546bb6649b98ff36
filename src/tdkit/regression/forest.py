"""Gradient-boosted trees: grown by scikit-learn, and kept as plain arrays.

As arrays they load in any version of scikit-learn, can be checked when loaded, and predict one row quickly.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.regression.links import linked

Data = tuple[Floats, Floats]  # features and targets


@dataclass(frozen=True)
class Forest:
    link: str
    baseline: Floats  # for each output. The trees take the outputs in turn.
    roots: Ints
    nodes: Ints  # each node's feature (-1 for a leaf), and its left and right child
    numbers: Floats  # each node's threshold, or a leaf's value
    best_round: int = 0  # on the rows that were held out

    def values(self, x: Floats) -> Floats:
        out = np.repeat(self.baseline[:, None], x.shape[1], axis=1)
        for start in range(0, x.shape[1], 2048):
            _add_trees(out, x, self.roots, self.nodes, self.numbers, start, min(start + 2048, x.shape[1]))
        if self.link == "softmax" and len(out) == 1:  # of two labels, only the second has trees
            out = np.vstack([np.zeros_like(out), out])
        return linked(self.link, out)

    def check(self, width: int) -> None:
        """Compiled code follows these indices blindly."""
        count, forks = len(self.nodes), np.flatnonzero(self.nodes[:, 0] >= 0)
        feature, children = self.nodes[forks, 0], self.nodes[forks, 1:]
        if not (
            (self.nodes.shape, self.numbers.shape) == ((count, 3), (count,))
            and self.baseline.ndim == self.roots.ndim == 1 <= len(self.baseline)
            and self.nodes.dtype == self.roots.dtype == np.int64
            and self.numbers.dtype == self.baseline.dtype == np.float64
            and ((self.roots >= 0) & (self.roots < count)).all()
            and (feature < width).all()
            and ((children > forks[:, None]) & (children < count)).all()
        ):
            raise ValueError("its trees are malformed")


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
        return [replace(self, leaves=31)] * larger + [replace(self, leaves=3, rate=0.3)]

    def stopped(self, forests: list[Forest]) -> tuple["Boosting", list[Forest]]:
        """Given each fold's forest: the recipe for all the rows, which goes as far in smaller steps, and the
        forests cut where the other folds did best. Cutting each at its own best would flatter it."""
        best = np.array([forest.best_round for forest in forests])
        final = replace(self, rate=self.rate / 2.5, rounds=max(round(2.5 * best.mean()), 1))
        stops = np.ceil((best.sum() - best) / (len(best) - 1)).astype(int)
        return final, [
            replace(f, roots=f.roots[: stop * len(f.baseline)])
            for f, stop in zip(forests, stops, strict=True)
        ]

    def on_more(self, times: float) -> "Boosting":
        """More rows bear larger trees and longer steps."""
        growth = min(times, 16) ** 0.25
        return replace(self, leaves=round(self.leaves * growth), rate=self.rate * growth)

    def fit(self, data: Data, held_out: Data | None = None) -> Forest:
        """With `held_out` rows, it stops soon after their loss is least."""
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
        extra = (
            dict(zip(("X_val", "y_val", "sample_weight_val"), self._rows(*held_out), strict=True))
            if held_out
            else {}
        )
        with threadpool_limits(1 if x.size < 10**6 else None, "openmp"):  # threads only slow a small fit
            model.fit(*self._rows(x, targets), **extra)
        return _exported(self.link, model, int(np.argmax(model.validation_score_)) if held_out else 0)

    def _rows(self, x: Floats, targets: Floats) -> tuple[Floats, Any, Floats | None]:
        if self.link in ("identity", "log"):
            return x.T, targets[0], None
        # A classifier takes a row whose target is a set of chances as one weighted row per label.
        chances = np.vstack([1 - targets, targets]) if self.link == "logistic" else targets.copy()
        chances[:, 0] += 1e-3 * (chances.max(axis=1) < 1e-3)  # every label must occur
        labels, rows = np.nonzero(chances >= 1e-3)
        weights = chances[labels, rows]
        return (
            (x[:, rows].T, labels, None)
            if (weights == 1).all()
            else (_snapped(x)[:, rows].T, labels, weights)
        )


def _snapped(x: Floats) -> Floats:
    """Each value moved to the nearest of 255. With more, scikit-learn bins weighted rows very slowly."""
    out = np.empty_like(x)
    for feature, snapped in zip(x, out, strict=True):
        ordered = np.sort(feature)
        marks = np.unique(ordered)
        if len(marks) > 255:
            marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, 255).astype(int)])
        snapped[:] = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, feature)]
    return out


def _constant(values: Floats) -> Forest:
    return Forest("identity", values.copy(), np.empty(0, np.int64), np.empty((0, 3), np.int64), np.empty(0))


def _exported(link: str, model: Any, best_round: int) -> Forest:
    """This reads private attributes of scikit-learn. A test compares the result with its own predictions."""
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
