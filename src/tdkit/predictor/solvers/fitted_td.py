"""Fitted TD(λ): regress on the λ-returns of the current predictions, and repeat."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Bools, Floats
from tdkit.planning.least_squares import solve_fixed_point
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.options import Options
from tdkit.predictor.solvers import least_squares
from tdkit.predictor.targets import Outcome, TimeTo
from tdkit.predictor.task import Task
from tdkit.regression.estimators import Regression
from tdkit.regression.forest import Boosting

BANDS = 12


def feasible(task: Task, values: Floats) -> Floats:
    """Chances lie from 0 to 1, and times and sums of rewards that were never negative stay so."""
    if task.classes:
        values = np.clip(values, 1e-12, 1)
        return np.asarray(values / values.sum(axis=0))
    if task.probabilities:
        return np.clip(values, 0, 1)
    return np.maximum(values, 0 if task.never_negative else task.target.least)


def recipe_for(task: Task, options: Options, steps: Steps) -> Boosting | Regression:
    if not isinstance(options.model, str):
        return Regression(options.model, options.seed)
    if task.probabilities:
        return Boosting("softmax" if task.classes else "logistic", options.seed)
    # On heavy-tailed amounts, squared error chases the few large ones.
    amounts = steps.rewards[0, steps.ends if isinstance(task.target, Outcome) else steps.known]
    skewed = (
        not isinstance(task.target, TimeTo) and amounts.min() >= 0 and amounts.std() > 1.5 * amounts.mean()
    )
    return Boosting("log" if skewed else "identity", options.seed)


def next_targets(task: Task, steps: Steps, values: Floats, lam: float, training: Bools) -> Floats:
    """What the next regression is fitted to."""
    values = values + _corrections(steps, values, lam, training)
    targets = steps.returns(feasible(task, values), lam)
    return np.maximum(targets, 0) if steps.rewards.min() >= 0 else targets


def _corrections(steps: Steps, values: Floats, lam: float, training: Bools) -> Floats:
    """A round of regression moves information only 1 / (1 - γλ) steps, so a long horizon would take hundreds.

    This moves it all the way at a coarse level. Rows are put into bands by their value, and LSTD solves for
    the shift of each band at which its TD errors sum to zero. Being an average, that cannot extrapolate.
    """
    errors, out = steps.errors(values), np.empty_like(values)
    for value, error, shift in zip(values, errors, out, strict=True):
        bands = np.searchsorted(np.quantile(value, np.arange(1, BANDS) / BANDS), value)
        a, b, carry = np.zeros((BANDS, BANDS)), np.zeros(BANDS), np.zeros(BANDS)
        for start in range(0, len(bands), 2**14):
            rows = slice(start, start + 2**14)
            x = (bands[rows] == np.arange(BANDS)[:, None]) * training[rows].astype(float)
            z, u = least_squares.traces(x, steps, lam, rows, carry)
            a += u @ x.T
            b += z @ error[rows]
        shift[:] = solve_fixed_point(a, b, 1.0)[bands]
    return out


def converged(
    recipe: Any, task: Task, x: Floats, steps: Steps, values: Floats, lam: float, rounds: int
) -> Any:
    """Up to `rounds` rounds on the same rows, starting from `values`."""
    everywhere = np.ones(x.shape[1], bool)
    targets = next_targets(task, steps, values, lam, everywhere)
    for left in reversed(range(rounds)):
        model = recipe.fit((x[:, steps.known], targets[:, steps.known]))
        if left:
            before, targets = targets, next_targets(task, steps, model.values(x), lam, everywhere)
            if np.abs(targets - before).mean() <= 1e-3 * targets.std():
                break
    return model
