"""A table's rows as steps, each with a reward and a discount. `targets.py` says what those are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.targets import TimeTo


@dataclass
class Steps:
    rewards: Floats  # [outputs, rows]
    discounts: Floats  # 0 on a last row
    known: Bools  # whether we saw what followed the row: another row, or the end
    last: Bools
    closing: Bools
    """The rows that only record an event. Their value is 0, and nothing is learned from their features."""

    @cached_property
    def ends(self) -> Bools:
        """The last rows of the finished sequences."""
        return (self.last & self.known) | self.closing

    @cached_property
    def open(self) -> Bools:
        """The last rows of the unfinished sequences."""
        return self.last & ~self.ends

    def returns(self, values: Floats, lam: float) -> Floats:
        """The λ-return of each row, if `values` are the predictions. An open last row gets its own value."""
        rewards = np.where(self.known, self.rewards, values * ~self.closing)
        by_output = [
            returns.lambda_returns(
                rewards=r, next_values=v, terminated=self.last, gamma=self.discounts, lam=lam
            )
            for r, v in zip(rewards, np.roll(values * ~self.closing, -1, axis=1), strict=True)
        ]
        return np.array(by_output)

    def errors(self, values: Floats) -> Floats:
        """The TD errors, which are 0 where the step is unknown."""
        return (self.returns(values, 0.0) - values) * self.known

    def completed(self, values: Floats) -> "Steps":
        """With each open sequence ended by a reward that is the value of its last row."""
        rewards = self.rewards.copy()
        rewards[:, self.open] = values
        return replace(self, rewards=rewards, known=self.known | self.open)

    def surprises(self, values: Floats, following: Floats | None = None) -> Floats:
        """TD errors, NaN where the step is unknown. For labels, the share of probability that moves.

        `following` are the values that rows have as the next row of a step, if those differ.
        """
        errors = self.returns(values if following is None else following, 0.0) - values
        return np.where(self.known, errors[0] if len(errors) == 1 else np.abs(errors).sum(axis=0) / 2, np.nan)

    @cached_property
    def realised(self) -> Floats:
        """The part of each row's return that was seen."""
        return self.returns(np.zeros_like(self.rewards), 1.0)

    @cached_property
    def unseen(self) -> Floats:
        """The weight of the part that was not: the discount from each row to its sequence's open end."""
        rewards = self.open.astype(float)
        return np.asarray(returns.discounted(rewards=rewards, terminated=self.last, gamma=self.discounts))

    def cut(self, rows: Bools) -> "Steps":
        """With these rows as open ends, unless they are last rows already."""
        going = ~rows | self.last
        rewards, discounts = self.rewards * going, self.discounts * going
        return replace(
            self, rewards=rewards, discounts=discounts, known=self.known & going, last=~going | self.last
        )


def steps_of(sequences: Sequences) -> Steps:
    """They are kept with the sequences, since every pass needs them."""
    key = sequences.task.classes, sequences.task.column_kind == "boolean"
    if sequences.steps is None or sequences.steps[0] != key:
        sequences.steps = key, _steps(sequences)
    steps: Steps = sequences.steps[1]
    return steps


def _steps(sequences: Sequences) -> Steps:
    task, last = sequences.task, sequences.last
    marker = task.target.end_marker(task)
    marked = _ends(sequences, marker) if marker else np.zeros(len(last), bool)
    rewards, ends = task.target.rewards(sequences, marked)
    gamma: Any = 0.5 ** (sequences.gaps / task.half_life) if task.half_life else task.gamma
    discounts = ~last * gamma
    closing = ends & (isinstance(task.target, TimeTo) and not task.stop)
    steps = Steps(rewards, discounts, known=~last | (ends & ~closing), last=last, closing=closing)
    if task.stop:
        _check_intervals(sequences, task.stop)
    if sequences.spent is None:
        return steps
    fresh = np.ones(len(last), bool)
    fresh[sequences.spent] = False
    return replace(steps, rewards=rewards * fresh, discounts=discounts * fresh, known=steps.known & fresh)


def _ends(sequences: Sequences, name: str) -> Bools:
    flags = sequences.column(name).values
    ends: Bools = flags == 1
    sequences.refuse(
        ~ends & (flags != 0) & ~np.isnan(flags), f"In <place>, {name!r} is neither true nor false"
    )
    sequences.refuse(
        ends & ~sequences.last,
        f"There are rows after the end: <place> is marked by {name!r} as the end, and yet the sequence goes "
        "on. Remove the later rows, or give them an id of their own",
    )
    return ends


def _check_intervals(sequences: Sequences, stop: str) -> None:
    starts, stops = sequences.times(sequences.task.time), sequences.times(stop)
    sequences.refuse(~(stops >= starts), f"In <place>, {stop!r} is empty or comes before the interval starts")
    overlapping = ~sequences.last & (stops > np.roll(starts, -1))
    sequences.refuse(overlapping, f"The interval of <place> overlaps the next. Correct its {stop!r}")
