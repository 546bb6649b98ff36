"""The three things that can be predicted, each as rewards: V[t] = E(reward[t] + discount[t] V[t + 1]).

Target    A step's reward        Discount   Reward at the end
outcome   0                      1          the outcome
reward    the reward             γ          the reward, or 0 if it was known at the row
time_to   the time that passes   1          0

A new target is a subclass of `PredictionTarget` in `TARGETS`, and an option of `TDPredictor` with the
same name.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns
from tdkit.tables.labels import matched

if TYPE_CHECKING:
    from tdkit.predictor.data.sequences import Sequences
    from tdkit.predictor.task import Task


@dataclass(frozen=True)
class PredictionTarget(ABC):
    """A kind of target. It holds nothing: the `Task` names the columns."""

    name: ClassVar[str]
    """The option that asks for it, and its name in a saved file."""
    refused_options: ClassVar[tuple[str, ...]] = ()
    least: ClassVar[float] = -np.inf
    """The lowest value that it can have."""
    limited: ClassVar[str] = "within"
    """The words that go before a horizon."""
    ends_are_unmarked: ClassVar[bool] = False
    """Whether the target's own column can show an end, with no `done`."""

    def timing_and_discount(self, options: Any) -> tuple[str | None, float | None, float | None]:
        """The rewards' timing, and then γ and the half-life, of which one is None."""
        return None, 1.0, None

    @abstractmethod
    def ends_on_row(self, task: "Task", even: bool) -> bool:
        """Whether a finished sequence ends at the time of its last row, rather than just after it."""

    def without_column(self, task: "Task", columns: Columns) -> tuple["Task", Columns]:
        """Stand-ins for a table that lacks the target's column, in which no sequence has finished."""
        return replace(task, done=None), columns

    def step_is_filled_in(self, sequences: "Sequences") -> Bools:
        """The rows that lack nothing of what they should say about the step after them."""
        return np.zeros(len(sequences), bool)

    def end_marker(self, task: "Task") -> str | None:
        """The column that is true on a finished sequence's last row."""
        return task.done

    def column_kind(self, task: "Task") -> str:
        """How to read the target's column."""
        return "number"

    @abstractmethod
    def describe(self, task: "Task") -> str:
        """What is predicted, in words."""

    @abstractmethod
    def why_nothing_finishes(self, task: "Task") -> str:
        """The cause, for a table in which no sequence has an end."""

    @abstractmethod
    def rewards(self, sequences: "Sequences", marked: Bools) -> tuple[Floats, Bools]:
        """Each step's reward as [outputs, rows], and the true ends, given those that the marker shows."""


class Outcome(PredictionTarget):
    """The number or label that a sequence ends with."""

    name = "outcome"
    refused_options = ("gamma", "half_life", "reward_timing", "period")
    ends_are_unmarked = True

    def ends_on_row(self, task: "Task", even: bool) -> bool:
        return not (even or task.stop)

    def step_is_filled_in(self, sequences: "Sequences") -> Bools:
        return np.ones(len(sequences), bool)

    def column_kind(self, task: "Task") -> str:
        return task.column_kind

    def describe(self, task: "Task") -> str:
        return f"the chance of {task.column}" if task.probabilities else f"the final value of {task.column}"

    def why_nothing_finishes(self, task: "Task") -> str:
        return f"{task.done!r} is never true" if task.done else f"{task.column!r} is always empty"

    def rewards(self, sequences: "Sequences", marked: Bools) -> tuple[Floats, Bools]:
        task, outcomes = sequences.task, sequences.column(sequences.task.column)
        ends, name = self._ends(sequences, marked), repr(task.column)
        if outcomes.kind != "text":
            sequences.refuse(ends & np.isinf(outcomes.values), f"In <place>, {name} is infinite")
            if task.column_kind == "boolean":
                sequences.refuse(
                    ends & (outcomes.values != 0) & (outcomes.values != 1),
                    f"In <place>, {name} is neither 0 nor 1, as it was when the model was fitted. Correct "
                    "it, or fit again on a table that has such numbers",
                )
            return np.where(ends, outcomes.values, 0.0)[None], ends
        rewards = np.zeros((len(task.classes), len(sequences)))
        if task.classes:
            classes = np.append(matched(outcomes.labels, task.classes), -1)[outcomes.values]
            sequences.refuse(
                ends & (classes < 0),
                f"In <place>, {name} is none of the labels {task.classes} that the model was fitted on. "
                "Correct it, or fit again on a table that has every label",
            )
            rewards[classes[ends], ends] = 1
        return rewards, ends

    def _ends(self, sequences: "Sequences", marked: Bools) -> Bools:
        """The last rows that have an outcome. A sequence may state it on every row, but only one."""
        task, outcomes = sequences.task, sequences.column(sequences.task.column)
        given, name = outcomes.given(), repr(task.column)
        rows, stated = np.flatnonzero(given), outcomes.values[given]
        owners = np.cumsum(sequences.first, dtype=np.uint32)[given]
        same_sequence = owners[1:] == owners[:-1]
        conflicts = same_sequence & (stated[1:] != stated[:-1])
        if conflicts.any():
            one, other = rows[np.argmax(conflicts) :][:2]
            raise ValueError(
                f"There are conflicting outcomes: {name} is {outcomes.shown(one)!r} in "
                f"{sequences.place(one)}, and {outcomes.shown(other)!r} in {sequences.place(other)}. Leave "
                "it empty until it is known. If it marks the row at which an event happens, pass it as "
                "time_to (--time-to)"
            )
        if task.done:
            sequences.refuse(marked & ~given, f"In <place>, {task.done!r} marks the end, but {name} is empty")
            return marked
        last_stated = given.copy()
        last_stated[rows[:-1][same_sequence]] = False
        sequences.refuse(
            last_stated & ~sequences.last,
            f"There are rows after the end: <place> has its outcome {name}, and later rows have none. Put "
            "the outcome on the last row or on every row",
        )
        return sequences.last & given


class Reward(PredictionTarget):
    """The discounted sum of a column's future values."""

    name = "reward"

    def timing_and_discount(self, options: Any) -> tuple[str | None, float | None, float | None]:
        timing = options.reward_timing
        if options.period is not None:
            if timing == "after_row":
                raise ValueError("reward_timing='after_row' does not go with period. Leave it out")
            timing = timing or "with_row"
        if timing is None:
            raise ValueError(
                "reward needs reward_timing (--reward-timing): 'after_row' if a row's reward follows its "
                "features, or 'with_row' if it is already known at that row, so that the sum starts at the "
                "next"
            )
        checks.choice("reward_timing", timing, ("after_row", "with_row"))
        if options.stop is not None and timing == "with_row":
            raise ValueError(
                "reward_timing='with_row' does not go with stop: an interval's reward follows it"
            )
        if options.gamma is None and options.half_life is None and options.horizon is not None:
            return timing, 1.0, None
        if (options.gamma is None) == (options.half_life is None):
            raise ValueError(
                "reward needs a horizon (--horizon), or one of gamma (--gamma), a discount per row, and "
                "half_life (--half-life), in units of time. Use half_life if the rows are unevenly spaced"
            )
        if options.gamma is None:
            return timing, None, checks.number("half_life", options.half_life, 0, above=True)
        return timing, checks.number("gamma", options.gamma, 0, 1), None

    def ends_on_row(self, task: "Task", even: bool) -> bool:
        return task.reward_timing == "with_row"

    def without_column(self, task: "Task", columns: Columns) -> tuple["Task", Columns]:
        return task, columns | {task.column: Column("number", np.zeros(len(columns[task.time].values)))}

    def step_is_filled_in(self, sequences: "Sequences") -> Bools:
        task = sequences.task
        return sequences.column(task.column).given() & (task.reward_timing == "after_row")

    def describe(self, task: "Task") -> str:
        kind = "discounted future" if task.discounted else "future"
        return f"the {kind} sum of {task.column}"

    def why_nothing_finishes(self, task: "Task") -> str:
        return "the sum has no end. Mark true ends with done (--done), give a finite horizon, or lower gamma"

    def rewards(self, sequences: "Sequences", marked: Bools) -> tuple[Floats, Bools]:
        task, given = sequences.task, sequences.column(sequences.task.column).values
        after_row = task.reward_timing == "after_row"
        needed = ~sequences.last | marked if after_row else ~sequences.first
        if sequences.spent is not None:
            needed[sequences.spent] = False
        message = f"In <place>, the reward {task.column!r} is empty or infinite. Write 0 if there was none"
        if after_row:
            message += (
                ". Only an unfinished sequence's last row may lack it; partial_fit must then get that row "
                "again"
            )
        sequences.refuse(needed & ~np.isfinite(given), message)
        rewards = np.where(needed, given, 0.0)
        if after_row:
            return rewards[None], marked
        rewards = np.roll(rewards, -1)
        if task.half_life:  # it comes with the next row, so it has to wait for it
            rewards *= 0.5 ** (sequences.gaps / task.half_life)
        return rewards[None], marked


class TimeTo(PredictionTarget):
    """The time until the row on which a column is true."""

    name = "time_to"
    refused_options = ("gamma", "half_life", "reward_timing", "done", "period")
    least = 0.0
    limited = "up to"

    def ends_on_row(self, task: "Task", even: bool) -> bool:
        return not task.stop

    def end_marker(self, task: "Task") -> str:
        return task.column

    def describe(self, task: "Task") -> str:
        if task.time_kind == "date" and task.horizon in (None, np.inf):
            return f"the time until {task.column}, in {task.time_unit}"
        return f"the time until {task.column}"

    def why_nothing_finishes(self, task: "Task") -> str:
        return f"{task.column!r} is never true"

    def rewards(self, sequences: "Sequences", marked: Bools) -> tuple[Floats, Bools]:
        task = sequences.task
        if task.stop:
            lengths = (sequences.times(task.stop) - sequences.times(task.time)) / sequences.unit
            return np.where(sequences.last, lengths, sequences.gaps)[None], marked
        return sequences.gaps[None], marked


TARGETS: dict[str, PredictionTarget] = {target.name: target for target in (Outcome(), Reward(), TimeTo())}
