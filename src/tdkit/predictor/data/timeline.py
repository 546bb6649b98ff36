"""Sequences laid out in time: for each row, what was seen to follow it, and for how long it was watched.

Tick k of a row is the k-th after it, from 1. Counts and rates have a channel each for the ticks at risk (in
counts only), the endings, and then each output: the outcome, or the reward.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data import watching
from tdkit.predictor.data.censoring import NEGLIGIBLE, Folds
from tdkit.predictor.data.clocks import FeatureClock, find_clocks
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps, steps_of
from tdkit.predictor.data.time_axis import TimeAxis
from tdkit.predictor.targets import Reward, TimeTo
from tdkit.predictor.task import Task

AT_RISK, ENDED, PAID = 0, 1, 2
"""The channels of counts. The outputs start at `PAID`."""
WAITED, HORIZON = -2, -1
"""The rows of `x` after the features: the ticks since those were recorded, and the horizon in ticks."""
FAINT = 1e-6
"""A discount below this counts as nothing."""


@dataclass(frozen=True)
class Timeline:
    """Each array has an entry for every row, along its last axis."""

    task: Task
    axis: TimeAxis
    clocks: list[FeatureClock]
    ends_on_row: bool
    """Whether a sequence ends at the time of its last row, rather than in the tick after it."""
    origin: float | None
    """With no features: the time at which all the sequences began, if they share one. Then a row's age is
    known, and it counts as having waited since its sequence's first row."""
    x: Floats
    source: Ints
    """The row of the sequences that it comes from."""
    last: Bools
    age: Ints
    """The ticks since its sequence began."""
    watched: Ints
    """The ticks until its sequence ended, or was lost from view."""
    ends: Bools
    """Whether it ended."""
    amounts: Floats
    """[outputs, rows]: its sequence's outcome, or its own reward."""
    unit: Ints
    """Its sequence, or its stretch of a long stream. Units are taken to be independent."""

    def __len__(self) -> int:
        return len(self.last)

    def take(self, rows: Any) -> "Timeline":
        """With these rows only."""
        names = ("x", "source", "last", "age", "watched", "ends", "amounts", "unit")
        return replace(self, **{name: getattr(self, name)[..., rows] for name in names})

    def cut(self, after: Bools) -> "Timeline":
        """With watching stopped at these rows. The rows after each start a new sequence."""
        shortened = replace(self, last=self.last | after)
        lost = ~self.last[shortened.final]
        watched = np.where(lost, self.age[shortened.final] - self.age, self.watched)
        return replace(shortened, watched=watched, ends=self.ends & ~lost)

    @cached_property
    def final(self) -> Ints:
        """The last row of each row's sequence."""
        stops = np.flatnonzero(self.last)
        return np.repeat(stops, np.diff(stops, prepend=-1))

    @property
    def first(self) -> Bools:
        return np.roll(self.last, 1)

    @property
    def open(self) -> Bools:
        return self.last & ~self.ends

    @cached_property
    def retention(self) -> float:
        """The discount for one tick."""
        if self.task.half_life:
            return float(max(0.5 ** (self.axis.tick / self.task.half_life), FAINT))
        return max(self.task.gamma or 0.0, FAINT)

    @property
    def effective_horizon(self) -> float:
        """The longest horizon in ticks, or the ticks after which a discount leaves next to nothing."""
        faded = np.ceil(np.log(NEGLIGIBLE) / np.log(self.retention)) if self.retention < 1 else np.inf
        return float(min(self.x[HORIZON].max(), faded))

    @cached_property
    def never_negative(self) -> bool:
        return bool((self.amounts >= 0).all())

    @cached_property
    def _moments(self) -> Ints:
        """Times that rise from each sequence into the next, for searching."""
        gaps = np.diff(self.age, prepend=0)
        return np.cumsum(np.where(self.first, 1, gaps))

    @cached_property
    def _rewards_to_go(self) -> Floats:
        """The discounted sum of each row's reward and the later ones."""
        discounts = self.retention ** np.where(self.last, 0, np.roll(self.age, -1) - self.age)
        return np.asarray(returns.discounted(rewards=self.amounts[0], terminated=self.last, gamma=discounts))

    def _rewards_after(self, ticks: Any, rows: Ints) -> Floats:
        """The discounted rewards that were seen to come more than `ticks` after these rows."""
        moments = self._moments[rows] + np.minimum(ticks, self.watched[rows]).astype(np.int64)
        if self.task.reward_timing == "after_row":  # it is paid in the tick after its row
            later, weight = np.maximum(np.searchsorted(self._moments, moments), rows), 1.0
        else:
            later = np.searchsorted(self._moments, moments, side="right")
            later = np.where(np.asarray(ticks) > 0, later, rows + 1)
            weight = 1.0 if self.task.half_life else 1 / self.retention
        inside = later <= self.final[rows]
        later = np.where(inside, later, rows)
        discounts = weight * self.retention ** (self.age[later] - self.age[rows])
        return np.where(inside, discounts * self._rewards_to_go[later], 0.0)

    def counts(self, start: Any, stop: Any, rows: Ints) -> Floats:
        """[channels, rows]: what was seen after tick `start` and up to tick `stop`, without the discount."""
        watched = self.watched[rows]
        out = np.zeros((PAID + len(self.amounts), len(rows)))
        out[AT_RISK] = np.maximum(np.minimum(watched, stop) - start, 0)
        out[ENDED] = self.ends[rows] & (start < watched) & (watched <= stop)
        if not isinstance(self.task.target, Reward):
            out[PAID:] = out[ENDED] * self.amounts[:, rows]
            return out
        paid = self._rewards_after(start, rows) - self._rewards_after(stop, rows)
        worth = self.retention**start * geometric_sum(np.log(self.retention), out[AT_RISK])
        np.divide(paid * out[AT_RISK], worth, out=out[PAID], where=worth > 0)
        return np.maximum(out, 0) if self.never_negative else out

    def realised(self, horizon: Any, rows: Ints) -> Floats:
        """[outputs, rows]: the part of the target, up to `horizon` ticks, that was seen."""
        if isinstance(self.task.target, Reward):
            return (self._rewards_after(0, rows) - self._rewards_after(horizon, rows))[None]
        counts = self.counts(0, horizon, rows)
        return counts[[AT_RISK]] * self.axis.tick if isinstance(self.task.target, TimeTo) else counts[PAID:]

    @cached_property
    def has_deadline(self) -> bool:
        """Whether the horizon is a column that counts down, to a time at which sequences may be ended."""
        due = self.age + self.x[HORIZON]
        steady = np.abs(due - due[self.final]) <= 0.5
        return bool(self.task.horizon_column and steady.all())


def geometric_sum(log_ratio: Any, terms: Any) -> Floats:
    """1 + r + r² + ..., for a ratio of at most 1. The number of terms need not be whole."""
    log_ratio = np.minimum(log_ratio, -1e-300)
    return np.asarray(np.expm1(log_ratio * terms) / np.expm1(log_ratio))


def timeline_of(
    sequences: Sequences, encoder: RowEncoder, seed: int, axis: TimeAxis | None = None
) -> Timeline:
    """Lays out whole sequences, on `axis` or else on the one that suits them."""
    task, steps, last = sequences.task, steps_of(sequences), sequences.last
    silences = np.zeros(len(sequences))
    silences[last] = watching.silences(sequences)
    if not task.stop:
        silences[steps.ends] = 0
    spans = np.where(last, silences, sequences.gaps)
    gaps = spans if task.stop else spans[~last]
    axis = axis or TimeAxis.of(task, gaps, sequences.elapsed + spans)
    if not axis.even and task.discounted and not task.half_life:
        raise ValueError(
            "gamma discounts by the row, and these rows are unevenly spaced, so it does not go with horizon, "
            "until or stop, which are times. Use half_life (--half-life), or period for transactions"
        )
    age = sequences.positions if axis.by_rows else _ages(sequences, axis)
    ends_on_row = task.target.ends_on_row(task, axis.even)
    if ends_on_row and isinstance(task.target, Reward) and watching.flags_are_defaults(sequences, steps):
        ends_on_row = False  # a last row shows as such only when the next fails to come

    beyond = axis.ticks(silences)  # ticks that were watched after each last row
    if not axis.even:
        beyond = axis.ticks(sequences.elapsed + silences) - age
    elif not (task.stop or ends_on_row):
        beyond = np.maximum(beyond, steps.ends | watching.survivors(sequences, steps))
    if task.reward_timing == "after_row":  # its last reward needs a tick to be paid in
        beyond = np.maximum(beyond, steps.ends) * task.target.step_is_filled_in(sequences)
    final = np.repeat(np.flatnonzero(last), sequences.lengths)
    ends, watched = steps.ends[final], (age + beyond)[final] - age
    own_row = steps.ends & ends_on_row
    watched = np.maximum(watched, ends & ~own_row)  # an ending at the same time comes in the first tick

    beginnings = sequences.times(task.time)[sequences.first]
    by_age = not task.features and not isinstance(task.target, Reward) and not axis.by_rows
    origin = float(beginnings[0]) if by_age and len(beginnings) > 1 and not np.ptp(beginnings) else None
    x = inputs_of(encoder.matrix(sequences), 0 if origin is None else age, axis.horizon(sequences.horizons()))
    clocks = find_clocks(encoder, x, np.roll(age, -1) - age, ~last, axis.even)
    folds = Folds.of(sequences)
    timeline = Timeline(
        task=task,
        axis=axis,
        clocks=clocks,
        ends_on_row=ends_on_row,
        origin=origin,
        x=x,
        source=np.arange(len(sequences)),
        last=last,
        age=age,
        watched=watched,
        ends=ends,
        amounts=_amounts(sequences, steps, final),
        unit=folds.unit,
    )
    waits = axis.ticks(silences) * steps.open
    if task.stop and axis.even:
        waits[waits == 1] = 0  # the interval is the row's own step
    return _with_check_ins(timeline, np.minimum(waits, watched), seed) if waits.any() else timeline


def inputs_of(features: Floats, waited: Any, horizon: Any) -> Floats:
    """The encoded features, with the rows `WAITED` and `HORIZON` after them."""
    x = np.empty((len(features) + 2, features.shape[1]))
    x[:WAITED], x[WAITED], x[HORIZON] = features, waited, horizon
    return x


def moved_on(x: Floats, ticks: Any, clocks: list[FeatureClock], deadline: bool) -> Floats:
    """The same rows after `ticks` in which nothing happened."""
    x = x.copy()
    x[WAITED] += ticks
    for clock in clocks:
        x += np.outer(clock.dial, np.broadcast_to(clock.speed * ticks, x.shape[1]))
    if deadline:
        x[HORIZON] = np.maximum(x[HORIZON] - ticks, 0)
    return x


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
    number = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
    waited = np.where(number > 0, phases[rows] + (number - 1) * spacing, 0).astype(np.int64)
    waited = np.where(number > regular[rows], waits[rows], waited)
    longer = timeline.take(rows)
    return replace(
        longer,
        x=moved_on(longer.x, waited, timeline.clocks, timeline.has_deadline),
        last=longer.last & (number == copies[rows] - 1),
        age=longer.age + waited,
        watched=longer.watched - waited,
        amounts=longer.amounts * (number == 0)
        if isinstance(timeline.task.target, Reward)
        else longer.amounts,
    )
