"""Each target as rewards and discounts, so that a prediction is V[t] = E(reward[t] + discount[t] V[t + 1]).

Target    A step's reward        Discount   Reward at the end
outcome   0                      1          the outcome
reward    the reward             γ          the reward, or 0 if it was known at the row
time_to   the time that passes   1          0
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.sequences import Sequences
from tdkit.tables.columns import Column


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
    target = sequences.column(task.column)
    marker = task.column if task.target == "time_to" else task.done
    ends = _ends(sequences, marker) if marker else np.zeros(len(last), bool)
    if task.target == "outcome":
        rewards, ends = _outcomes(sequences, target, ends)
    elif task.target == "time_to":
        rewards = sequences.gaps[None]
    else:
        rewards = _rewards(sequences, target.values, ends)[None]
    gamma: Any = 0.5 ** (sequences.gaps / task.half_life) if task.half_life else task.gamma
    discounts = ~last * gamma
    steps = Steps(rewards, discounts, ~last | ends, last, task.target == "time_to")
    if sequences.spent is None:
        return steps
    fresh = np.ones(len(last), bool)
    fresh[sequences.spent] = False
    return replace(steps, rewards=rewards * fresh, discounts=discounts * fresh, known=steps.known & fresh)


def _refuse(sequences: Sequences, wrong: Any, message: str) -> None:
    if wrong.any():
        raise ValueError(message.replace("<place>", sequences.place(np.argmax(wrong)), 1))


def _ends(sequences: Sequences, name: str) -> Bools:
    flags = sequences.column(name).values
    ends: Bools = flags == 1
    _refuse(
        sequences, ~ends & (flags != 0) & ~np.isnan(flags), f"In <place>, {name!r} is neither true nor false"
    )
    _refuse(
        sequences,
        ends & ~sequences.last,
        f"There are rows after the end: <place> is marked by {name!r} as the end, and yet the sequence goes "
        "on. Remove the later rows, or give them an id of their own",
    )
    return ends


def _rewards(sequences: Sequences, given: Floats, ends: Bools) -> Floats:
    task, last = sequences.task, sequences.last
    after_row = task.reward_timing == "after_row"
    needed = ~last | ends if after_row else ~sequences.first
    if sequences.spent is not None:
        needed[sequences.spent] = False
    _refuse(
        sequences,
        needed & ~np.isfinite(given),
        f"In <place>, the reward {task.column!r} is empty or infinite. Write 0 if there was none"
        + ". Only an unfinished sequence's last row may lack it; partial_fit must then get that row again"
        * after_row,
    )
    rewards = np.where(needed, given, 0.0)
    return rewards if after_row else np.roll(rewards, -1)


def _outcomes(sequences: Sequences, outcomes: Column, marked: Bools) -> tuple[Floats, Bools]:
    task, given, values = sequences.task, outcomes.given(), outcomes.values
    name, rows = repr(task.column), np.flatnonzero(given)
    owners, stated = np.cumsum(sequences.first, dtype=np.uint32)[given], values[given]
    same = owners[1:] == owners[:-1]
    conflicts = same & (stated[1:] != stated[:-1])
    if conflicts.any():
        one, other = rows[np.argmax(conflicts) :][:2]
        raise ValueError(
            f"There are conflicting outcomes: {name} is {outcomes.shown(one)!r} in {sequences.place(one)}, "
            f"and {outcomes.shown(other)!r} in {sequences.place(other)}. Leave it empty until it is known. "
            "If it marks the row at which an event happens, pass it as time_to (--time-to)"
        )
    ends = marked if task.done else sequences.last & given
    if task.done:
        _refuse(sequences, ends & ~given, f"In <place>, {task.done!r} marks the end, but {name} is empty")
    else:
        early = np.zeros(len(given), bool)
        early[rows[np.append(~same, True)[: len(rows)]]] = True
        _refuse(
            sequences,
            early & ~sequences.last,
            f"There are rows after the end: <place> has its outcome {name}, and later rows have none. Put "
            "the outcome on the last row or on every row",
        )
    if outcomes.kind != "text":
        _refuse(sequences, ends & np.isinf(values), f"In <place>, {name} is infinite")
        if task.column_kind == "boolean":
            wrong = ends & (values != 0) & (values != 1)
            _refuse(
                sequences,
                wrong,
                f"In <place>, {name} is neither 0 nor 1, as it was when the model was fitted. Correct it, or "
                "fit again on a table that has such numbers",
            )
        return np.where(ends, values, 0.0)[None], ends
    rewards = np.zeros((len(task.classes), len(given)))
    if task.classes:
        places = {label: i for i, label in enumerate(task.classes)}
        classes = np.array([*(places.get(label, -1) for label in outcomes.labels), -1])[values]
        _refuse(
            sequences,
            ends & (classes < 0),
            f"In <place>, {name} is none of the labels {task.classes} that the model was fitted on. Correct "
            "it, or fit again on a table that has every label",
        )
        rewards[classes[ends], ends] = 1
    return rewards, ends
