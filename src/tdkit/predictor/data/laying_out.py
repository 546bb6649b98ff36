"""Makes a `Timeline` from a table's sequences."""

from dataclasses import replace

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data import watching
from tdkit.predictor.data.censoring import Folds
from tdkit.predictor.data.clocks import find_clocks
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps, steps_of
from tdkit.predictor.data.time_axis import SLACK, TimeAxis
from tdkit.predictor.data.timeline import Timeline, inputs_of, moved_on
from tdkit.predictor.targets import Reward, TimeTo


def timeline_of(
    sequences: Sequences, encoder: RowEncoder, seed: int, axis: TimeAxis | None = None
) -> Timeline:
    """Lays out whole sequences, on `axis` or else on the one that suits them."""
    task, steps, last = sequences.task, steps_of(sequences), sequences.last
    silences = np.zeros(len(sequences))
    silences[last] = watching.silences(sequences)
    if not task.stop:
        silences[steps.ends] = 0
    axis = axis or _axis_of(sequences, silences)
    if not axis.even and task.discounted and not task.half_life:
        raise ValueError(
            "gamma discounts by the row, and these rows are unevenly spaced, so it does not go with horizon, "
            "until or stop, which are times. Use half_life (--half-life), or period for transactions"
        )
    age = sequences.positions if axis.by_rows else _ages(sequences, axis)
    ends_on_row = task.target.ends_on_row(task, axis.even)
    if ends_on_row and isinstance(task.target, Reward) and watching.flags_are_defaults(sequences, steps):
        ends_on_row = False  # a last row shows as such only when the next fails to come

    final = np.repeat(np.flatnonzero(last), sequences.lengths)
    watched = (age + _ticks_beyond(sequences, axis, silences, ends_on_row))[final] - age
    ends, only_records_the_end = steps.ends[final], steps.ends & ends_on_row
    watched[ends & ~only_records_the_end & (watched == 0)] = 1  # an ending at the same time is in tick 1

    origin = None if axis.by_rows else _shared_origin(sequences)
    x = inputs_of(encoder.matrix(sequences), 0 if origin is None else age, axis.horizon(sequences.horizons()))
    timeline = Timeline(
        task=task,
        axis=axis,
        clocks=find_clocks(encoder, x, np.roll(age, -1) - age, ~last, axis.even),
        ends_on_row=ends_on_row,
        origin=origin,
        x=x,
        source=np.arange(len(sequences)),
        last=last,
        age=age,
        watched=watched,
        ends=ends,
        amounts=_amounts(sequences, steps, final),
        unit=Folds.of(sequences).unit,
    )
    waits = np.where(steps.open, axis.ticks(silences), 0)
    if task.stop and axis.even:
        waits[waits == 1] = 0  # the interval is the row's own step
    waits = np.minimum(waits, watched)
    return _with_check_ins(timeline, waits, seed) if waits.any() else timeline


def _axis_of(sequences: Sequences, silences: Floats) -> TimeAxis:
    spans = np.where(sequences.last, silences, sequences.gaps)
    gaps = spans if sequences.task.stop else spans[~sequences.last]
    return TimeAxis.of(sequences.task, gaps, sequences.elapsed + spans)


def _ticks_beyond(sequences: Sequences, axis: TimeAxis, silences: Floats, ends_on_row: bool) -> Ints:
    """At each last row, the ticks for which its sequence was watched after it."""
    task, steps = sequences.task, steps_of(sequences)
    beyond = axis.ticks(silences)
    if not axis.even:
        beyond = axis.ticks(sequences.elapsed + silences) - axis.ticks(sequences.elapsed)
    elif not (task.stop or ends_on_row):
        beyond = np.maximum(beyond, steps.ends | watching.survivors(sequences, steps))
    elif ends_on_row and task.time_kind == "date":
        # Monthly rows until "30 June" say nothing of 1 July. So a step after the table's last counts only if
        # watching went well past it.
        times = sequences.times(task.time)
        within_table = axis.ticks((times.max() - times) / sequences.unit)
        well_past = np.floor(silences / axis.tick - SLACK).astype(np.int64)
        beyond = np.minimum(beyond, np.maximum(within_table, well_past))
    if task.reward_timing == "after_row":  # its last reward needs a tick to be paid in
        beyond = np.where(task.target.step_is_filled_in(sequences), np.maximum(beyond, steps.ends), 0)
    return beyond


def _shared_origin(sequences: Sequences) -> float | None:
    """See `Timeline.origin`."""
    task = sequences.task
    beginnings = sequences.times(task.time)[sequences.first]
    if task.features or isinstance(task.target, Reward) or len(beginnings) < 2 or np.ptp(beginnings):
        return None
    return float(beginnings[0])


def _ages(sequences: Sequences, axis: TimeAxis) -> Ints:
    if not axis.even:
        return axis.ticks(sequences.elapsed)
    gaps = np.round(sequences.gaps / axis.tick).astype(np.int64)  # step by step, so that slips do not add up
    before = np.cumsum(gaps) - gaps
    return np.asarray(before - np.repeat(before[sequences.starts], sequences.lengths))


def _amounts(sequences: Sequences, steps: Steps, final: Ints) -> Floats:
    task = sequences.task
    if isinstance(task.target, Reward):
        return np.nan_to_num(sequences.column(task.column).values, posinf=0, neginf=0)[None]
    if isinstance(task.target, TimeTo):
        return np.empty((0, len(sequences)))
    return steps.rewards[:, final]


def _with_check_ins(timeline: Timeline, waits: Ints, seed: int) -> Timeline:
    """Adds rows in the silences: one at each open end, and others at a regular spacing, about one a row.

    They teach what a silence means, and so what an open sequence is worth when watching stops.
    """
    spans = np.where(timeline.last, timeline.watched, np.roll(timeline.age, -1) - timeline.age)
    spacing = max(spans.mean(), 1)
    phases = 1 + np.random.default_rng(seed).random(len(spans)) * spacing
    regular = np.maximum(np.ceil((np.where(waits > 0, waits, spans) - phases) / spacing), 0).astype(np.int64)
    copies = 1 + regular + (waits > 0)
    rows = np.repeat(np.arange(len(spans)), copies)
    # A row itself is number 0, then come its regular check-ins, and then any at its open end.
    number = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
    waited = np.where(number > 0, phases[rows] + (number - 1) * spacing, 0).astype(np.int64)
    waited = np.where(number > regular[rows], waits[rows], waited)
    longer = timeline.take(rows)
    amounts = longer.amounts
    if isinstance(timeline.task.target, Reward):  # nothing is paid at a check-in
        amounts = np.where(number == 0, amounts, 0.0)
    return replace(
        longer,
        x=moved_on(longer.x, waited, timeline.clocks, timeline.has_deadline),
        last=longer.last & (number == copies[rows] - 1),
        age=longer.age + waited,
        watched=longer.watched - waited,
        amounts=amounts,
    )
