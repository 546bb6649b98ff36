"""What `partial_fit` needs of the past: the sums so far, and the last rows of the sequences that are open."""

from dataclasses import dataclass, replace

import numpy as np

from tdkit.core.arrays import Array, Floats, Ints
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.targets import Outcome, Reward
from tdkit.predictor.task import Task
from tdkit.tables.columns import Column, joined
from tdkit.tables.frames import Columns


@dataclass(frozen=True)
class Tails:
    columns: Columns  # the rows that are kept, sequence by sequence
    carries: Floats  # [features, open sequences]: the trace that leads into each one's last row
    closed: Array  # hashes of the ids of finished sequences
    learned: bool = True  # whether all but the last rows have been learned from

    @classmethod
    def of(cls, sequences: Sequences, steps: Steps, carries: Floats, lags: int | None) -> "Tails":
        """Keeps `lags` rows before each open end, or for None every row of every sequence."""
        task, stops = sequences.task, np.flatnonzero(steps.last)
        own = stops < range(len(sequences))[sequences.own].stop
        going = own & steps.open[stops]
        lengths = sequences.lengths if lags is None else np.minimum(sequences.lengths, lags + 1) * going
        rows = np.arange(lengths.sum()) + np.repeat(stops + 1 - np.cumsum(lengths), lengths)
        columns = {name: sequences.column(name, rows).trimmed() for name in task.wants()}
        if isinstance(task.target, Outcome):  # beside `done`, an open sequence's is only a placeholder
            given = columns[task.column]
            values = np.where(np.repeat(going, lengths), given.blank(len(rows)).values, given.values)
            columns[task.column] = given._replace(values=values).trimmed()
        return cls(columns, carries, sequences.keys[own & ~going], lags is not None)

    @classmethod
    def join(cls, parts: list["Tails"]) -> "Tails":
        columns = {name: joined([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(columns, np.hstack([p.carries for p in parts]), np.concatenate([p.closed for p in parts]))

    def after(self, earlier: "Tails | None") -> "Tails":
        return (
            self if earlier is None else replace(self, closed=np.concatenate([earlier.closed, self.closed]))
        )

    def resume(self, task: Task, new: Columns) -> tuple[Sequences, Ints, Floats]:
        """The kept rows followed by the `new`, then the rows that inherit a trace, and those traces."""
        alone = Sequences.sort(task, new)
        if (finished := np.isin(alone.keys, self.closed)).any():
            raise ValueError(
                f"There are rows after the end: {alone.place(alone.starts[np.argmax(finished)])} belongs to "
                "a sequence that finished in an earlier call. Send each row once"
            )
        old = Sequences.sort(task, self.columns, in_order=True)
        stops = np.flatnonzero(old.last)
        _, olds, news = np.intersect1d(old.keys, alone.keys, return_indices=True)
        before, after = (
            old.column(task.time, stops[olds]).values,
            alone.column(task.time, alone.starts[news]).values,
        )
        if (early := after < before).any():
            i = np.argmax(early)
            raise ValueError(
                f"{alone.place(alone.starts[news[i]])} comes before {old.place(stops[olds[i]])}, which an "
                "earlier call has had. Send each row once and in order. Only a sequence's last row may be "
                "sent again"
            )
        columns = {name: joined([self.columns[name], new[name]]) for name in new}
        again, replaced = alone.starts[news[after == before]], stops[olds[after == before]]
        again = len(old) + (again if alone.order is None else alone.order[again])
        for name, column in columns.items():
            _fill(column, replaced, again, keep=name != task.column or isinstance(task.target, Reward))
        rest = np.delete(np.arange(len(old) + len(alone)), again)
        sequences = Sequences.sort(task, {name: column.take(rest) for name, column in columns.items()})
        places = sequences.unsorted(np.arange(len(sequences)))
        if self.learned:
            sequences = replace(sequences, spent=places[: len(old)][~old.last])
        ordered = np.argsort(places[stops])
        return sequences, places[stops][ordered], self.carries[:, ordered]


def _fill(column: Column, old: Ints, new: Ints, keep: bool) -> None:
    """A row that is sent again takes the place of the old, but for what it leaves empty."""
    given = column.take(new).given() | (not keep)
    column.values[old[given]] = column.values[new[given]]


@dataclass(frozen=True)
class Memory:
    tails: Tails
    settled: Floats  # the system of all the steps that are known
    endings: Floats  # the part of it that `Steps.excess` discounts
    quiet: float  # the weight of the steps without an event, for the same purpose
