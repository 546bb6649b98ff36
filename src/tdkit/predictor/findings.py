"""Gathers what `tdkit fit` prints and what the report shows, as plain values and arrays."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor import queries
from tdkit.predictor.curves.backtest import Evidence
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.curves.outlook import averaged_rows, known_ticks
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.timeline import HORIZON
from tdkit.predictor.fitting.fit import Fit
from tdkit.predictor.fitting.study import Study
from tdkit.predictor.targets import Reward, TimeTo
from tdkit.predictor.trials import Probe, Trial
from tdkit.reports.predictor_page import Checked, Findings, HeldOut, Projection

POINTS = 40
"""Of a drawn curve."""
MOST_DRAWN = 3000
"""Rows that a curve is averaged over, or that a feature is shuffled among."""
MOST_SURPRISES = 8
SHUFFLES = 3
MOST_SHUFFLED = 400_000
"""Predictions that are made for the features' importance."""
SETTLED = 0.97
"""A curve without a horizon is drawn until it has this share of its final value."""


def facts_of(study: Study, fit: Fit) -> dict[str, Any]:
    """What was read, and the answer."""
    census, task, gaps = study.census, study.task, study.sample.gaps[~study.sample.last]
    features = [
        {
            "name": name,
            "kind": kind,
            "missing": census.missing(name),
            "levels": len(census.levels.get(name, ())) or None,
        }
        for name, kind in task.features.items()
        if name not in fit.encoder.identifiers()
    ]
    outlook = fit.outlook
    assert outlook is not None
    return {
        "predicts": task.describe(),
        "rows": census.rows,
        "sequences": census.finished + census.unfinished,
        "finished": census.finished,
        "unfinished": census.unfinished,
        "sampled_rows": len(study.sample),
        "usual_step": float(np.median(gaps)) if len(gaps) else 0.0,
        "time_unit": task.unit_name,
        "period": task.period,
        "features": features,
        "label": task.classes[outlook.output] if task.classes else None,
        "mean": outlook.mean,
        "range": (outlook.low, outlook.high),
        "extrapolated": outlook.extrapolated,
        "event": task.column if isinstance(task.target, TimeTo) else None,
        "chance": _chance_of_the_event(study, fit),
    }


def _chance_of_the_event(study: Study, fit: Fit) -> float | None:
    """For `time_to` within a horizon: its mean over the open sequences."""
    task = study.task
    if not (isinstance(task.target, TimeTo) and task.bounded and study.timeline.open.any()):
        return None
    x = study.timeline.x[:, averaged_rows(study.timeline)]
    return float(1 - fit.model.lasting(x, x[HORIZON, :, None]).mean())


def findings_of(study: Study, fit: Fit, trial: Trial | None) -> Findings:
    """All that the report draws. For labels, it follows the commonest."""
    task, output = study.task, fit.outlook.output if fit.outlook else 0
    quantity = curve = task.column
    if task.probabilities:
        quantity = curve = f"chance of {task.classes[output] if task.classes else task.column}"
    elif isinstance(task.target, TimeTo):
        quantity, curve = f"time until {task.column} ({task.unit_name})", f"chance of {task.column}"
    elif isinstance(task.target, Reward):
        quantity = curve = f"discounted sum of {task.column}" if task.discounted else f"sum of {task.column}"
    return Findings(
        quantity=quantity,
        curve=curve,
        names=[task.sequence or "sequence", task.time],
        projection=_projection(study, fit.model, output) if isinstance(fit.model, Curves) else None,
        checked=_checked(study, trial, output) if trial else None,
        held_out=_held_out(study, trial, output) if trial else None,
        importance=_importance(trial, list(task.features), study.options.seed) if trial else [],
        surprises=_surprises(study, fit, output),
    )


def _curve(curves: Curves, x: Floats, ticks: Floats, output: int, is_time: bool) -> Floats:
    """[rows, ticks]: what `TDPredictor.curve` gives."""
    values = curves.at(x, np.minimum(ticks, x[HORIZON, :, None]))
    return np.asarray(1 - values[-1] if is_time else values[output])


def _ticks(longest: float) -> Floats:
    return np.unique(np.minimum(np.round(np.linspace(0, longest, POINTS + 1)), longest))


def _projection(study: Study, curves: Curves, output: int) -> Projection | None:
    """The open sequences' mean curve, and the part of it that was watched."""
    timeline, is_time = study.timeline, isinstance(study.task.target, TimeTo)
    if not timeline.open.any():
        return None
    rows = averaged_rows(timeline)
    rows = rows[:: len(rows) // MOST_DRAWN + 1]
    x, longest = timeline.x[:, rows], float(timeline.x[HORIZON, rows].max())
    if study.task.horizon in (None, np.inf) and not study.task.horizon_column:
        sizes = np.abs(_curve(curves, x, curves.bands.edges, output, is_time).mean(axis=0))
        longest = curves.bands.edges[min(int(np.argmax(sizes >= SETTLED * sizes[-1])), len(sizes) - 2)]
    ticks, known = _ticks(max(longest, 1)), known_ticks(timeline, rows)[:, None]
    whole, watched = (
        _curve(curves, x, t, output, is_time).mean(axis=0) for t in (ticks, np.minimum(ticks, known))
    )
    return Projection(study.time_of(ticks), whole, watched)


def _checked(study: Study, trial: Trial, output: int) -> Checked | None:
    """The held-out rows' mean curve, beside what was seen."""
    if trial.backtest is None:
        return None
    backtest, timeline = trial.backtest, trial.backtest.timeline
    evidence, ticks = Evidence(timeline), _ticks(min(backtest.horizon, timeline.watched.max()))
    rows, is_time = evidence.checkable(backtest.horizon), isinstance(timeline.task.target, TimeTo)
    rows = rows[:: len(rows) // (5 * MOST_DRAWN) + 1]
    predicted = [
        _curve(curves, timeline.x[:, rows[backtest.fold[rows] == fold]], ticks, output, is_time)
        for fold, curves in enumerate(backtest.models)
    ]
    seen = []
    for tick in ticks:
        horizons = evidence.horizons(rows, tick)
        values = timeline.ended_by(horizons, rows) if is_time else timeline.realised(horizons, rows)[output]
        seen.append(np.average(values, weights=evidence.weights(rows, horizons) + 1e-300))
    name = "seen" if isinstance(timeline.task.target, Reward) else "Kaplan-Meier"
    return Checked(study.time_of(ticks), np.vstack(predicted).mean(axis=0), np.array(seen), name)


def _held_out(study: Study, trial: Trial, output: int) -> HeldOut:
    predictions = {method: values[output] for method, values in trial.predictions.items()}
    ages = study.timeline.age[np.searchsorted(study.timeline.source, trial.rows)]
    return HeldOut(study.time_of(ages), trial.weights, trial.returns[output], predictions)


class _Shuffled(BaseEstimator):  # type: ignore[misc]
    """A probe as scikit-learn's permutation importance needs it.

    Its input has a column for each feature, which says which row to take that feature from. So all the
    indicators of a category, and all the lags of a feature, are shuffled together.
    """

    def __init__(self, probe: Probe, names: list[str], returns: Floats, weights: Floats) -> None:
        self.probe, self.names, self.returns, self.weights = probe, names, returns, weights

    def fit(self, sources: Ints, rows: Ints) -> "_Shuffled":
        return self

    def score(self, sources: Ints, rows: Ints) -> float:
        views = {}
        for view, (encoder, x) in self.probe.inputs.items():
            views[view] = x.take(rows, axis=1)
            for name, source in zip(self.names, sources.T, strict=True):
                if (source != rows).any():
                    places = _places(encoder, name)
                    views[view][places] = x[places][:, source]
        squares = ((self.probe.predict(views) - self.returns[:, rows]) ** 2).sum(axis=0)
        return -float(np.average(squares, weights=self.weights[rows]))


def _places(encoder: RowEncoder, name: str) -> Ints:
    """The rows of the encoded features that come from a column."""
    one_lag = [None, *(part.name for part in encoder.parts for _ in range(part.width))]
    return np.flatnonzero([owner == name for owner in one_lag * (encoder.lags + 1)])


def _importance(trial: Trial, names: list[str], seed: int) -> list[tuple[str, float]]:
    """The share by which the held-out squared error rises when each feature is shuffled, largest first."""
    from sklearn.inspection import permutation_importance

    if not names:
        return []
    scored = trial.probe.scored
    most = int(np.clip(MOST_SHUFFLED // (SHUFFLES * len(names)), 100, MOST_DRAWN))
    rows = np.arange(len(scored))[:: len(scored) // most + 1]
    model = _Shuffled(trial.probe, names, trial.returns[:, scored], trial.weights[scored])
    sources = np.repeat(rows[:, None], len(names), axis=1)
    rises = permutation_importance(
        model, sources, rows, n_repeats=SHUFFLES, random_state=seed
    ).importances_mean
    shares = rises / max(-model.score(sources, rows), 1e-300)
    return [(names[i], float(shares[i])) for i in np.argsort(-shares, kind="stable")]


def _surprises(study: Study, fit: Fit, output: int) -> list[list[Any]]:
    """The rows at which the prediction changed most: the sequence, the time, and before and after."""
    sample = study.sample
    rows = np.arange(len(sample))
    if isinstance(fit.model, Curves):
        timeline = study.timeline
        own = np.flatnonzero(np.diff(timeline.source, prepend=-1))
        values = fit.model.within_horizon(timeline.x[:, own[: 10 * MOST_DRAWN]])[output]
    else:
        values = queries.values_of(fit, queries.Query.in_order(sample))[output]
    rows = rows[1 : len(values)][~(sample.first | study.steps.closing)[1 : len(values)]]
    _, distinct = np.unique(-np.abs(values[rows] - values[rows - 1]), return_index=True)
    largest = rows[distinct[:MOST_SURPRISES]]
    names = study.task.sequence, study.task.time
    return [
        [
            *(str(sample.column(name, [row]).shown(0)) if name else "" for name in names),
            values[row - 1],
            values[row],
        ]
        for row in largest
    ]
