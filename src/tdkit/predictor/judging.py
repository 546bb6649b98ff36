"""A fitted model's errors on a table: step by step, and against what was seen to happen."""

from dataclasses import replace

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.predictor import queries
from tdkit.predictor.curves.backtest import Evidence, longest_checkable
from tdkit.predictor.data import censoring, periods
from tdkit.predictor.data.laying_out import timeline_of
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.fitting.fit import Fit
from tdkit.predictor.targets import Reward

NOTHING_TO_SCORE = "There is nothing to score: no sequence finishes or is watched for long enough"


def td_errors(fit: Fit, sequences: Sequences, *, has_target: bool) -> tuple[Floats, Floats]:
    """The predictions as [outputs, rows], and each row's TD error, both in the table's order."""
    query = queries.rows_query(fit, sequences.columns)
    values, unknown = queries.values_of(fit, query), np.full(len(sequences), np.nan)
    if fit.task.period or (isinstance(fit.task.target, Reward) and not has_target):
        return values, unknown
    order, steps = slice(None) if sequences.order is None else sequences.order, steps_of(sequences)
    if not fit.task.has_horizon:
        return values, sequences.unsorted(steps.surprises(values[:, order]))
    # The next row's prediction counts for what is left of this row's horizon.
    left = sequences.horizons() - sequences.gaps
    handed_on = sequences.unsorted(np.where(sequences.first, 0, np.roll(np.maximum(left, 0), 1)))
    following = queries.values_of(fit, replace(query, horizons=handed_on))
    errors = steps.surprises(values[:, order], following[:, order])
    return values, sequences.unsorted(np.where(left >= 0, errors, np.nan))


def squared_error(fit: Fit, sequences: Sequences) -> float:
    """The mean, over the rows whose return was seen."""
    if not fit.task.timed_by:
        rows, returns = censoring.realised_returns(steps_of(sequences))
        if not rows.any():
            raise ValueError(NOTHING_TO_SCORE)
        values = queries.values_of(fit, queries.rows_query(fit, sequences.columns))
        values = values if sequences.order is None else values[:, sequences.order]
        return float(((values[:, rows] - returns) ** 2).sum(axis=0).mean())
    if fit.task.period:
        sequences = periods.as_periods(sequences, 0)
    timeline = timeline_of(sequences, fit.encoder, 0, fit.model.axis)
    evidence, longest = Evidence(timeline), longest_checkable(timeline)
    scored = evidence.checkable(longest)
    horizons = evidence.horizons(scored, longest)
    weights = evidence.weights(scored, horizons)
    if not weights.any():
        raise ValueError(NOTHING_TO_SCORE)
    errors = fit.model.at(timeline.x[:, scored], horizons[:, None])[:-1, :, 0] - timeline.realised(
        horizons, scored
    )
    return float(np.average((errors**2).sum(axis=0), weights=weights))
