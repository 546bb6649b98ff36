"""Least-squares TD(λ), and its logistic and softmax forms.

With predictions p = link(w x), and traces z[t] = x[t] + λ c[t], where c[t] = γ z[t - 1] is carried in from
the row before, the weights solve

    Σ z[t] (r[t] + γ p[t + 1] - p[t]) = penalty w.

Collecting the terms in each p[t] gives Σ z r - Σ u p = penalty w, with u = z - c, or just -c where a row's
own step is not known. That is linear in w for the identity link. For the others it is linearised at the
current weights, as in Newton's method. Either way a set of rows comes down to a *system* [A | b], and systems
add up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.core.compiler import kernel, vectorised
from tdkit.core.errors import DivergenceError
from tdkit.planning.least_squares import solve_fixed_point
from tdkit.predictor.data.steps import Steps
from tdkit.regression.links import linked


@dataclass(frozen=True)
class LinearModel:
    link: str
    weights: Floats  # [outputs, features]
    prior: float = 1e-9  # the penalty on a logistic or softmax constant, which keeps it finite

    def values(self, x: Floats) -> Floats:
        return linked(self.link, self.weights @ x)


@kernel
@vectorised
def _trace(
    z: Floats, u: Floats, x: Floats, discounts: Floats, known: Bools, lam: float, carry: Floats
) -> None:
    for j in range(len(x)):
        c = carry[j]
        for t in range(len(known)):
            c += u[j, t]
            z[j, t] = x[j, t] + lam * c
            u[j, t] = (z[j, t] if known[t] else 0.0) - c
            c = discounts[t] * z[j, t]
        carry[j] = c if abs(c) > 1e-200 else 0.0  # subnormal numbers are slow


def traces(
    x: Floats, steps: Steps, lam: float, rows: slice, carry: Floats, inherited: Floats | None = None
) -> tuple[Floats, Floats]:
    """z and u for these rows. `carry` is c for the first, and is left as c for the row after the last.

    `inherited` is added to each row's c, and is overwritten.
    """
    z, u = np.empty_like(x), np.zeros_like(x) if inherited is None else inherited
    _trace(z, u, x, steps.discounts[rows], steps.known[rows], lam, carry)
    u[:, steps.closing[rows]] = 0  # their value is 0, whatever the weights
    return z, u


def system(
    model: LinearModel, x: Floats, u: Floats, gains: Floats | float, scores: Floats | None = None
) -> Floats:
    """[A | b] for the flattened weights. `gains` is Σ r z, by output.

    It is linearised at `scores`, which by default are the model's own: w x.
    """
    outputs, width = model.weights.shape
    if model.link == "identity":
        a, b = np.kron(np.eye(outputs), u @ x.T), gains + np.zeros_like(model.weights)
        return np.column_stack([a, b.ravel()])
    scores = model.weights @ x if scores is None else scores
    p = linked(model.link, scores)
    blocks = np.empty((outputs, width, outputs, width))
    for k in range(outputs):
        for m in range(k + 1):
            blocks[k, :, m] = blocks[m, :, k] = (u * (p[k] * ((k == m) - p[m]))) @ x.T
    a = blocks.reshape(outputs * width, -1)
    at_zero = p - p * (scores - (p * scores).sum(axis=0))  # where the tangent puts p at scores of 0
    return np.column_stack([a, (gains - at_zero @ u.T).ravel()])


def _penalties(model: LinearModel, penalty: float) -> Floats:
    penalties = np.full(model.weights.shape, penalty)
    penalties[:, 0] = 0.0 if model.link == "identity" else model.prior
    return penalties.ravel()


def solved(model: LinearModel, sums: Floats, penalty: float) -> LinearModel:
    weights = solve_fixed_point(sums[:, :-1], sums[:, -1], _penalties(model, penalty))
    return replace(model, weights=weights.reshape(model.weights.shape))


def fixed_point(
    model: LinearModel, sums_at: Callable[[LinearModel], Floats], penalty: float, tolerance: float = 1e-5
) -> LinearModel:
    """Newton's method from `model`, with shorter steps where a full one does not shrink the imbalance."""
    sums = sums_at(model)
    if model.link == "identity":
        return solved(model, sums, penalty)

    def imbalance(model: LinearModel, sums: Floats) -> float:
        weights = model.weights.ravel()
        return float(
            np.linalg.norm(sums[:, -1] - sums[:, :-1] @ weights - _penalties(model, penalty) * weights)
        )

    size = imbalance(model, sums)
    for _ in range(60):
        step = solved(model, sums, penalty).weights - model.weights
        longest = np.abs(step).max()
        if longest < tolerance:
            return replace(model, weights=model.weights + step)
        if size < 1e-7:  # outcomes that the features separate have no finite weights
            return model
        for share in min(1, max(5, np.abs(model.weights).max()) / longest) * 0.5 ** np.arange(8):
            trial = replace(model, weights=model.weights + share * step)
            sums = sums_at(trial)
            if imbalance(trial, sums) < size:
                break
        else:
            break
        model, size = trial, imbalance(trial, sums)
    raise DivergenceError(
        f"The {model.link} TD equations have no solution that could be found at penalty={penalty:g}. "
        'Raise penalty or lam, or leave them at "auto"'
    )


class FoldSystems:
    """The systems of each fold of a matrix of features. Leaving a fold out is then a subtraction."""

    def __init__(self, x: Floats, steps: Steps, lam: float, folds: Ints) -> None:
        z, u = traces(x, steps, lam, slice(None), np.zeros(len(x)))
        masks = [folds == fold for fold in range(folds.max() + 1)]
        self._parts = [(x[:, rows], u[:, rows], (steps.rewards * rows) @ z.T) for rows in masks]
        self._others = [np.count_nonzero(~rows) for rows in masks]

    def at(self, model: LinearModel) -> Floats:
        return np.array([system(model, *part) for part in self._parts])

    def total(self, model: LinearModel) -> Floats:
        return np.asarray(self.at(model).sum(axis=0))

    def without_each(self, model: LinearModel, systems: Floats, penalty: float) -> list[LinearModel]:
        """`penalty` is per row. For the logistic and softmax links, each is one Newton step from `model`."""
        total = systems.sum(axis=0)
        return [
            solved(model, total - own, penalty * rows)
            for own, rows in zip(systems, self._others, strict=True)
        ]
