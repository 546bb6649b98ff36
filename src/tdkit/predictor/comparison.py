"""A constant, supervised learning and TD, on the same folds and the same held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tdkit.core.arrays import Floats
from tdkit.core.files import PathLike
from tdkit.predictor.curves.backtest import longest_checkable
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.data import censoring
from tdkit.predictor.findings import facts_of, findings_of
from tdkit.predictor.fitting.stages import MUCH, Fitted
from tdkit.predictor.fitting.study import Study
from tdkit.predictor.trials import METHODS, Trial, trial_at_horizon, trial_of_returns
from tdkit.reports import predictor_page

NEGLIGIBLE = 1e-3
"""A difference under this share of a constant's error is not worth a verdict."""


class ErrorEstimate(NamedTuple):
    """With its 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True, repr=False)
class Comparison:
    """`errors` has each method's held-out error. `difference` is TD's minus supervised learning's."""

    verdict: str
    metric: str
    errors: dict[str, ErrorEstimate]
    difference: ErrorEstimate
    basis: str  # how the errors were measured
    facts: dict[str, Any] = field(default_factory=dict)  # what was read, and the answer
    findings: Callable[[], predictor_page.Findings] | None = None  # works out what the report shows

    @property
    def table(self) -> Any:
        """A pandas frame, with a row for each method."""
        rows = [(method, *estimate) for method, estimate in self.errors.items()]
        return pd.DataFrame(rows, columns=["method", "error", "low", "high"]).set_index("method")

    def report(self, path: PathLike) -> None:
        """Writes one self-contained HTML page."""
        assert self.findings is not None
        predictor_page.page(self, self.findings()).save(path)

    def plot(self, path: PathLike) -> None:
        """Draws the held-out predictions beside what was seen."""
        from tdkit.reports import figures

        assert self.findings is not None
        figures.save_figure(predictor_page.check_figure(self.findings(), self.facts["time_unit"]), path)

    def __repr__(self) -> str:
        if not self.basis:
            return self.verdict
        lines = [
            f"{name:<11} {self.metric} {e.value:.4g} ({e.low:.4g} to {e.high:.4g})"
            for name, e in self.errors.items()
        ]
        return "\n".join([*lines, self.verdict])


def compare(study: Study, fitted: Fitted) -> Comparison:
    """Scores the whole returns if nearly all were seen, and otherwise a horizon that was watched."""
    metric = "Brier score" if study.task.probabilities else "RMSE"
    trial: Trial | str = "there are too few sequences to hold any out"
    if _needs_a_backtest(study, fitted):
        trial = trial_at_horizon(study)
    elif search := fitted.search or study.search():
        trial = trial_of_returns(study, search)
    if isinstance(trial, str):
        blank = dict.fromkeys(METHODS, ErrorEstimate())
        result = Comparison(
            f"The predictions cannot be validated: {trial}.", metric, blank, ErrorEstimate(), ""
        )
    else:
        result = _scored(trial, metric)
        result = replace(result, verdict=" ".join([result.verdict, *_limits(study, fitted, trial)]))
    findings = cache(partial(findings_of, study, fitted.fit, None if isinstance(trial, str) else trial))
    return replace(result, facts=facts_of(study, fitted.fit), findings=findings)


def _needs_a_backtest(study: Study, fitted: Fitted) -> bool:
    if isinstance(fitted.fit.model, Curves):
        return True
    if not study.is_censored:
        return False
    completed = fitted.search is not None and fitted.search.steps is not study.steps
    return completed or longest_checkable(study.timeline) < study.timeline.effective_horizon


def _limits(study: Study, fitted: Fitted, trial: Trial) -> list[str]:
    """Sentences on what the trial did not check."""
    limits, outlook = [], fitted.fit.outlook
    if trial.backtest and trial.backtest.horizon < study.timeline.effective_horizon:
        limits.append(
            f"That is over {study.length(trial.backtest.horizon)}, the longest that can be checked."
        )
    if trial.backtest and not isinstance(fitted.fit.model, Curves):
        limits.append("This model has no horizon, so curves that were fitted in its place were scored.")
    if outlook and outlook.extrapolated > MUCH:
        limits.append(f"No test can check the {outlook.extrapolated:.0%} of the answer that is extrapolated.")
    return limits


def _scored(trial: Trial, metric: str) -> Comparison:
    units, count = trial.units, len(np.unique(trial.units))
    squares = {
        name: ((values - trial.returns) ** 2).sum(axis=0) for name, values in trial.predictions.items()
    }

    def estimate(values: Floats) -> ErrorEstimate:
        mean, error = censoring.mean_and_error(values, trial.weights, units)
        margin = float(special.stdtrit(count - 1, 0.975)) * error
        return ErrorEstimate(mean, mean - margin, mean + margin)

    power = 0.5 if metric == "RMSE" else 1.0
    errors = {
        name: ErrorEstimate(*(max(end, 0) ** power for end in estimate(squares[name]))) for name in METHODS
    }
    ours, theirs = errors["TD"].value, errors["supervised"].value
    scale = (ours + theirs or 1.0) if metric == "RMSE" else 1.0  # a - b = (a² - b²) / (a + b)
    rounding = 1e-12 * squares["constant"].mean()
    same = np.isclose(squares["TD"], squares["supervised"], 1e-9, rounding)  # as at λ = 1
    gaps = np.where(same, 0, squares["TD"] - squares["supervised"])
    difference = ErrorEstimate(*(end / scale for end in estimate(gaps)))
    figures = f"{metric} {ours:.4g} against {theirs:.4g}"
    negligible = NEGLIGIBLE * errors["constant"].value + 1e-9 * np.abs(trial.returns).max()
    if difference.high < 0 and difference.value < -negligible:
        verdict = f"TD is better than supervised learning ({figures})."
    elif difference.low > 0 and difference.value > negligible:
        verdict = f"Supervised learning is better than TD ({figures}, TD first)."
    else:
        verdict = f"There is no detectable difference between TD and supervised learning ({figures})."
    if same.all():
        verdict += " They came out as the same model."
    if all(estimate(squares[name] - squares["constant"]).high >= 0 for name in METHODS[1:]):
        verdict += " Neither clearly beats a constant."
    return Comparison(verdict, metric, errors, difference, trial.basis)
