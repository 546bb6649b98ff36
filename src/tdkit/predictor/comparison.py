"""A constant, supervised learning and TD, on the same folds and the same held-out rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tdkit.core.arrays import Bools, Floats
from tdkit.core.files import PathLike
from tdkit.predictor.data import censoring
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.findings import facts_of, findings_of
from tdkit.predictor.fitting.search import Search
from tdkit.predictor.fitting.study import Study

METHODS = ("constant", "supervised", "TD")
FEWEST_UNITS = 10
LEAST_COVERAGE = 0.6


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


class Trial(NamedTuple):
    """The held-out rows whose return was realised, and what each method predicted for them."""

    rows: Bools
    weights: Floats
    returns: Floats
    predictions: dict[str, Floats]


@dataclass(frozen=True, repr=False)
class Comparison:
    """`errors` has each method's held-out error. `difference` is TD's minus supervised learning's."""

    verdict: str
    metric: str
    errors: dict[str, Estimate]
    difference: Estimate
    basis: str  # how the errors were measured
    facts: dict[str, Any] = field(default_factory=dict)  # what was read
    findings: Any = None  # what the report shows

    @property
    def table(self) -> Any:
        """A pandas frame, with a row for each method."""
        rows = [(method, *estimate) for method, estimate in self.errors.items()]
        return pd.DataFrame(rows, columns=["method", "error", "low", "high"]).set_index("method")

    def report(self, path: PathLike) -> None:
        """Writes one self-contained HTML page."""
        from tdkit.reports.predictor_page import page

        page(self, self.findings).save(path)

    def plot(self, path: PathLike) -> None:
        """Draws the error by λ and by step."""
        from tdkit.reports import figures, predictor_page

        figures.save_figure(predictor_page.error_figure(self.findings, self.metric), path)

    def __repr__(self) -> str:
        lines = [
            f"{name:<11} {self.metric} {e.value:.4g} ({e.low:.4g} to {e.high:.4g})"
            for name, e in self.errors.items()
        ]
        return "\n".join([*lines * bool(self.basis), self.verdict])


def compare(study: Study, search: Search | None) -> Comparison:
    metric = "Brier score" if study.task.probabilities else "RMSE"
    trial = _trial(search) if search else "there are too few sequences to hold any out"
    if isinstance(trial, str) or search is None:
        blank = dict.fromkeys(METHODS, Estimate())
        result = Comparison(f"The predictions cannot be validated: {trial}.", metric, blank, Estimate(), "")
    else:
        result = _scored(search, trial, metric)
    return replace(
        result,
        facts=facts_of(study),
        findings=findings_of(study, search, None if isinstance(trial, str) else trial),
    )


def _trial(search: Search) -> Trial | str:
    """The text says why there can be no fair trial."""
    rows, returns = censoring.realised_returns(search.steps)
    weights, coverage = censoring.fair_weights(search.steps)
    units = len(np.unique(search.folds.unit[weights > 0]))
    folds = search.folds.take(rows)
    if units < FEWEST_UNITS or folds.count < search.folds.count:
        noun = "sequences" if folds.by == "sequence" else "stretches of time"
        return f"only {units} {noun} finish or are watched for long enough to show their true return"
    if coverage < LEAST_COVERAGE:
        return f"the sequences that finish are the short ones, and stand for only {coverage:.0%} of the rows"
    # To supervised learning, each such row is a sequence of its own that ends in its return.
    ones = np.ones(len(folds.fold), bool)
    steps, views = (
        Steps(returns, np.zeros(len(ones)), ones, ones),
        {v: x[:, rows] for v, x in search.views.items()},
    )
    supervised = replace(
        search, options=replace(search.options, lam=1.0), views=views, steps=steps, folds=folds
    )
    means = np.column_stack([returns[:, folds.fold != fold].mean(axis=1) for fold in range(folds.count)])
    predictions = means[:, folds.fold], supervised.run().nested(), search.nested()[:, rows]
    return Trial(rows, weights[rows], returns, dict(zip(METHODS, predictions, strict=True)))


def _scored(search: Search, trial: Trial, metric: str) -> Comparison:
    units = search.folds.unit[trial.rows]
    count = len(np.unique(units[trial.weights > 0]))
    squares = {
        name: ((values - trial.returns) ** 2).sum(axis=0) for name, values in trial.predictions.items()
    }

    def estimate(values: Floats) -> Estimate:
        mean, error = censoring.mean_and_error(values, trial.weights, units)
        margin = float(special.stdtrit(count - 1, 0.975)) * error
        return Estimate(mean, mean - margin, mean + margin)

    power = 0.5 if metric == "RMSE" else 1.0
    errors = {name: Estimate(*(max(end, 0) ** power for end in estimate(squares[name]))) for name in METHODS}
    ours, theirs = errors["TD"].value, errors["supervised"].value
    scale = (ours + theirs or 1.0) if metric == "RMSE" else 1.0  # a - b = (a² - b²) / (a + b)
    rounding = 1e-12 * squares["constant"].mean()
    same = np.isclose(squares["TD"], squares["supervised"], 1e-9, rounding)  # as at λ = 1
    gaps = np.where(same, 0, squares["TD"] - squares["supervised"])
    difference = Estimate(*(end / scale for end in estimate(gaps)))
    figures = f"{metric} {ours:.4g} against {theirs:.4g}"
    negligible = 1e-3 * errors["constant"].value + 1e-9 * np.abs(trial.returns).max()
    if difference.high < 0 and difference.value < -negligible:
        verdict = f"TD is better than supervised learning ({figures})."
    elif difference.low > 0 and difference.value > negligible:
        verdict = f"Supervised learning is better than TD ({figures}, TD first)."
    else:
        verdict = f"There is no detectable difference between TD and supervised learning ({figures})."
    if all(estimate(squares[name] - squares["constant"]).high >= 0 for name in METHODS[1:]):
        verdict += " Neither clearly beats a constant."
    by = search.folds.by
    basis = (
        f"{search.folds.count} folds by {by}, scored on {np.count_nonzero(trial.weights):,} rows of "
        f"{count:,} "
        + ("sequences" if by == "sequence" else "stretches of time")
        + " whose return was realised"
        + ", weighted to make up for those that were cut short"
        * bool(np.ptp(trial.weights[trial.weights > 0]) > 0.05)
    )
    return Comparison(verdict, metric, errors, difference, basis)
