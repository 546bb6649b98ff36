"""A table's rows as steps, each with a reward and a discount. `targets.py` says what those are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.targets import TimeTo


@dataclass
class Steps:
    rewards: Floats  # [outputs, rows]
    discounts: Floats  # 0 on a last row
    known: Bools  # whether we saw what followed the row: another row, or the end
    last: Bools
    events: bool = False  # whether the ends are those of `time_to`
    anchor: float | None = None  # the mean value that open ends are held to; see `anchor.py`

    @cached_property
    def taught(self) -> Bools:
        """The rows that have a target to regress on."""
        return self.known | (self.anchor is not None)

    @cached_property
    def ends(self) -> Bools:
        return self.last & self.known

    @cached_property
    def open(self) -> Bools:
        return self.last & ~self.known

    @cached_property
    def positions(self) -> Ints:
        """How many rows of its sequence come before each row."""
        stops = np.flatnonzero(self.last) + 1
        lengths = np.diff(stops, prepend=0)
        return np.arange(len(self.last)) - np.repeat(stops - lengths, lengths)

    def excess(self, lam: float) -> float:
        """An event shows on its own row, but its absence counts only once another row follows. That would
        overstate the rate of events, so each counts for less: by this share, which is that of the rows
        without an event that have no next row. Rows weigh as much as the trace that reaches them."""
        if not (self.events and self.open.any()):
            return 0.0
        traces = np.cumsum(lam ** np.arange(self.positions.max() + 1))[self.positions]
        return float(traces[self.open].sum() / traces[~self.ends].sum())

    def _returns(self, values: Floats, lam: float, excess: float) -> Floats:
        rewards = np.where(self.known, self.rewards + excess * self.ends * values, values)
        steps = {"terminated": self.last, "gamma": self.discounts, "lam": lam}
        pairs = zip(rewards, np.roll(values, -1, axis=1), strict=True)
        return np.array([returns.lambda_returns(rewards=r, next_values=v, **steps) for r, v in pairs])

    def returns(self, values: Floats, lam: float) -> Floats:
        """The λ-return of each row, if `values` are the predictions. An open last row gets its own value."""
        return self._returns(values, lam, self.excess(lam))

    def errors(self, values: Floats, lam: float) -> Floats:
        """The TD errors that add up to `returns` minus `values`."""
        return self._returns(values, 0.0, self.excess(lam)) - values

    def surprises(self, values: Floats) -> Floats:
        """Plain TD errors, NaN where the step is unknown. For labels, the share of probability that moves."""
        errors = self._returns(values, 0.0, 0.0) - values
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
    steps = Steps(rewards, discounts, known=~last | ends, last=last, events=isinstance(task.target, TimeTo))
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
