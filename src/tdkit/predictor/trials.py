"""Held-out predictions of a constant, supervised learning and TD, beside what was seen to happen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.curves.backtest import Evidence, longest_checkable
from tdkit.predictor.curves.learning import learn_direct, with_forest
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.data import censoring
from tdkit.predictor.data.censoring import Folds
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.data.timeline import HORIZON, Timeline
from tdkit.predictor.fitting.search import Search
from tdkit.predictor.fitting.study import Study

METHODS = ("constant", "supervised", "TD")
FEWEST_UNITS = 10
"""That a 95% interval can rest on."""
NEARLY_EQUAL = 0.05
"""Weights that differ by less are not worth a mention."""
MOST_BACKTESTED = 60_000
"""Rows. A backtest fits twice for each fold."""


@dataclass(frozen=True)
class Trial:
    """Each array has an entry for every scored row, along its last axis."""

    rows: Ints
    """Of the study's sample."""
    weights: Floats
    units: Ints
    returns: Floats
    predictions: dict[str, Floats]
    basis: str
    """How the errors were measured, in words."""
    probe: "Probe"
    backtest: "Backtest | None" = None


@dataclass(frozen=True)
class Probe:
    """TD's model without the first fold, for asking what it would predict from other features."""

    scored: Ints
    """Which of the trial's rows are in that fold."""
    inputs: dict[str, tuple[RowEncoder, Floats]]
    """Their features, in each encoding that the model uses."""
    predict: Callable[[dict[str, Floats]], Floats]


@dataclass(frozen=True)
class Backtest:
    """What a trial at a horizon keeps, for drawing its curves."""

    timeline: Timeline
    horizon: float
    """In ticks."""
    fold: Ints
    models: list[Curves]


def trial_of_returns(study: Study, search: Search) -> Trial | str:
    """On the rows whose whole return was seen. The text says why there can be no fair trial."""
    realised, returns = censoring.realised_returns(search.steps)
    rows, folds = np.flatnonzero(realised & search.steps.known), search.folds
    returns = returns[:, search.steps.known[realised]]
    own_folds, count = folds.take(rows), len(np.unique(folds.unit[rows]))
    if count < FEWEST_UNITS or own_folds.count < folds.count:
        return _too_few(count, folds)
    # To supervised learning, each such row is a sequence of its own that ends in its return.
    ones, views = np.ones(len(rows), bool), {view: x[:, rows] for view, x in search.views.items()}
    steps = Steps(returns, np.zeros(len(rows)), known=ones, last=ones, closing=~ones)
    supervised = replace(
        search, options=replace(search.options, lam=1.0), views=views, steps=steps, folds=own_folds
    )
    weights = censoring.fair_weights(study.sample, search.steps)[rows]
    predictions = (
        _constant(returns, weights, own_folds.fold),
        supervised.run().nested(),
        search.nested()[:, rows],
    )
    scored = np.flatnonzero(own_folds.fold == 0)
    inputs = {view: (study.encoders[view], x[:, scored]) for view, x in views.items()}
    return Trial(
        rows=rows,
        weights=weights,
        units=folds.unit[rows],
        returns=returns,
        predictions=dict(zip(METHODS, predictions, strict=True)),
        basis=_basis(folds, weights, count, "whose return was seen"),
        probe=Probe(scored, inputs, lambda views: search.without(0, views)),
    )


def trial_at_horizon(study: Study) -> Trial | str:
    """A backtest: on what held-out rows did within the longest horizon that enough were watched for."""
    timeline, folds, options = study.timeline, Folds.of(study.sample), study.options
    fold = folds.fold[timeline.source]
    timeline = timeline.cut(fold != np.roll(fold, -1))
    if len(timeline) > MOST_BACKTESTED and folds.by == "sequence":  # the sequences come in random order
        timeline = timeline.take(slice(timeline.final[MOST_BACKTESTED] + 1))
    fold = folds.fold[timeline.source]
    evidence, horizon = Evidence(timeline), longest_checkable(timeline)
    rows = evidence.checkable(horizon)
    weights = evidence.weights(rows, evidence.horizons(rows, horizon))
    rows, weights = rows[weights > 0], weights[weights > 0]
    horizons, count = evidence.horizons(rows, horizon), len(np.unique(timeline.unit[rows]))
    if count < FEWEST_UNITS or len(np.unique(fold[rows])) < folds.count:
        return _too_few(count, folds)

    if not isinstance(options.model, str):
        options = replace(options, model="auto")
    returns, models = timeline.realised(horizons, rows), []
    predictions = {"constant": _constant(returns, weights, fold[rows])}
    predictions |= {method: np.empty_like(returns) for method in METHODS[1:]}
    for held_out in range(folds.count):
        training, inside = timeline.take(fold != held_out), fold[rows] == held_out
        direct = learn_direct(training, options.seed)
        for method, settings in (("supervised", replace(options, lam=None)), ("TD", options)):
            curves = with_forest(direct, training, settings, study.tick, bootstrap=method == "TD").curves
            values = curves.at(timeline.x[:, rows[inside]], horizons[inside, None])
            predictions[method][:, inside] = values[:-1, :, 0]
        models.append(curves)

    scored = np.flatnonzero(fold[rows] == 0)
    x = np.vstack([timeline.x[:, rows[scored]], horizons[scored]])
    within = f"the next {study.length(horizon)}"
    if horizon == timeline.x[HORIZON].max() and (study.task.horizon_column or not study.task.bounded):
        within = "their whole horizon"
    return Trial(
        rows=timeline.source[rows],
        weights=weights,
        units=timeline.unit[rows],
        returns=returns,
        predictions=predictions,
        basis=_basis(folds, weights, count, f"against what happened in {within}"),
        probe=Probe(
            scored,
            {"plain": (study.encoder, x)},
            lambda views: models[0].at(views["plain"][:-1], views["plain"][-1, :, None])[:-1, :, 0],
        ),
        backtest=Backtest(timeline, horizon, fold, models),
    )


def _constant(returns: Floats, weights: Floats, fold: Ints) -> Floats:
    """Each row gets the mean of the other folds."""
    means = [np.average(returns, axis=1, weights=weights * (fold != own)) for own in range(fold.max() + 1)]
    return np.column_stack(means)[:, fold]


def _units(folds: Folds) -> str:
    return "sequences" if folds.by == "sequence" else "stretches of time"


def _too_few(count: int, folds: Folds) -> str:
    return f"only {count} {_units(folds)} finish or are watched for long enough"


def _basis(folds: Folds, weights: Floats, count: int, which: str) -> str:
    scored = f"{len(weights):,} rows of {count:,} {_units(folds)}"
    basis = f"{folds.count} folds by {folds.by}, scored on {scored} {which}"
    if np.ptp(weights) > NEARLY_EQUAL:
        return f"{basis}, weighted to make up for those that were lost from view"
    return basis
