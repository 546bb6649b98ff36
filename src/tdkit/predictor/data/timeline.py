"""Sequences laid out in time: for each row, what was seen to follow it, and for how long it was watched.

Tick k of a row is the k-th after it, from 1. Counts and rates have a channel each for the ticks at risk (in
counts only), the endings, and then each output: the outcome, or the reward.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.censoring import NEGLIGIBLE
from tdkit.predictor.data.clocks import FeatureClock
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
        """[outputs, rows]: the part of the target, up to `horizon` ticks, that was seen.

        A tick that the horizon cuts through counts in proportion, as it does in a prediction.
        """
        if isinstance(self.task.target, Reward):
            later = _interpolated(lambda ticks: self._rewards_after(ticks, rows), horizon)
            return (self._rewards_after(0, rows) - later)[None]
        if isinstance(self.task.target, TimeTo):
            return np.asarray(np.minimum(self.watched[rows], horizon)[None] * self.axis.tick)
        return self.ended_by(horizon, rows) * self.amounts[:, rows]

    def ended_by(self, horizon: Any, rows: Ints) -> Floats:
        """1 where a row's sequence was seen to end within `horizon` ticks, and 0 where it was not."""
        watched = self.watched[rows]
        return np.asarray((self.ends[rows] & (watched > 0)) * np.clip(horizon - watched + 1, 0, 1))

    @cached_property
    def has_deadline(self) -> bool:
        """Whether the horizon is a column that counts down, to a time at which sequences may be ended."""
        due = self.age + self.x[HORIZON]
        steady = np.abs(due - due[self.final]) <= 0.5
        return bool(self.task.horizon_column and steady.all())


def _interpolated(at: Callable[[Any], Floats], ticks: Any) -> Floats:
    """`at` takes whole ticks. Between them, this is the straight line."""
    whole = np.floor(ticks)
    if np.all(ticks == whole):
        return at(whole)
    return np.asarray(at(whole) + (ticks - whole) * (at(whole + 1) - at(whole)))


def geometric_sum(log_ratio: Any, terms: Any) -> Floats:
    """1 + r + r² + ..., for a ratio of at most 1. The number of terms need not be whole."""
    log_ratio = np.minimum(log_ratio, -1e-300)
    return np.asarray(np.expm1(log_ratio * terms) / np.expm1(log_ratio))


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
