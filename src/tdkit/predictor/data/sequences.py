"""A table's rows in order of sequence and time. The columns stay where they are: `order` points into them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.predictor.task import SECONDS, Task
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns


@dataclass
class Sequences:
    task: Task
    columns: Columns
    order: Ints | None  # None if the columns are in order
    first: Bools  # where a sequence starts
    # One part of a long file also holds rows of its neighbours, for the lags and the next step.
    own: slice = field(default_factory=lambda: slice(None))
    spent: Ints | None = None  # rows that an earlier partial_fit has learned from
    steps: Any = field(default=None, init=False)  # for `steps_of`

    @classmethod
    def sort(cls, task: Task, columns: Columns, *, in_order: bool = False) -> "Sequences":
        times = columns[task.time].values
        ids = columns[task.sequence].values if task.sequence else np.zeros(len(times), np.int64)
        if not np.isfinite(times).all():
            row = int(np.argmin(np.isfinite(times)))
            owner = f"sequence {columns[task.sequence].shown(row)!r}" if task.sequence else "the table"
            place = "a row" if in_order else f"row {row + 1}"
            raise ValueError(
                f"Column {task.time!r} is empty in {place}, in {owner}. Every row needs its time"
            )
        order = None if in_order or _sorted(ids, times) else _order(ids, times)
        ids = ids if order is None else ids[order]
        first = np.ones(len(ids), bool)
        first[1:] = ids[1:] != ids[:-1]
        sequences = cls(task, columns, order, first)
        if (repeated := (sequences.gaps == 0) & ~sequences.last).any():
            raise ValueError(
                f"The table has a repeated (sequence, time): {sequences.place(np.argmax(repeated))} is on "
                f"more than one row. Remove the duplicates, or give a finer time than {task.time!r}"
            )
        return sequences

    def __len__(self) -> int:
        return len(self.first)

    def column(self, name: str, rows: Any = slice(None)) -> Column:
        return self.columns[name].take(rows if self.order is None else self.order[rows])

    def take(self, rows: Ints) -> "Sequences":
        """`rows` are whole sequences."""
        return Sequences(
            self.task, self.columns, rows if self.order is None else self.order[rows], self.first[rows]
        )

    def unsorted(self, values: Array) -> Array:
        """Values for these rows, along the last axis, in the table's own order."""
        if self.order is None:
            return values
        out = np.empty_like(values)
        out[..., self.order] = values
        return out

    def place(self, row: Any) -> str:
        sequence, time = self.task.sequence, self.task.time
        owner = f"sequence {self.column(sequence, [row]).shown(0)!r} at " if sequence else ""
        return f"{owner}{time} {self.column(time, [row]).shown(0)}"

    def refuse(self, wrong: Bools, message: str) -> None:
        """Raises an error if any row is wrong. The first one's sequence and time replace "<place>"."""
        if wrong.any():
            raise ValueError(message.replace("<place>", self.place(np.argmax(wrong)), 1))

    @cached_property
    def last(self) -> Bools:
        return np.roll(self.first, -1)

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.first)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self))

    @cached_property
    def positions(self) -> Ints:
        """How many rows of its sequence come before each row."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    @cached_property
    def gaps(self) -> Floats:
        """The time to the next row, and 0 on a last row."""
        times = self.column(self.task.time)
        gaps = np.zeros(len(self))
        moments = _months(times.values) if times.kind == "number" else times.values
        np.subtract(moments[1:], moments[:-1], out=gaps[:-1])
        gaps[self.last] = 0
        return gaps / SECONDS[self.task.time_unit] if times.kind == "date" else gaps

    @cached_property
    def keys(self) -> Array:
        """A hash of each sequence's id."""
        if self.task.sequence is None:
            return np.zeros(len(self.starts), np.uint64)
        return self.column(self.task.sequence, self.starts).trimmed().hashes()

    def sample(self, rows: int, seed: int) -> "Sequences":
        """About `rows` rows of whole sequences, in an order that depends only on their ids and `seed`."""
        shuffled = np.argsort(pd.util.hash_array(self.keys ^ np.uint64(seed)))
        enough = np.searchsorted(np.cumsum(self.lengths[shuffled]), rows) + 1
        chosen = shuffled[: max(enough, 25)]
        lengths = self.lengths[chosen]
        shifts = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        return self.take(np.arange(lengths.sum()) + np.repeat(shifts, lengths))


def _months(times: Floats) -> Floats:
    """Times such as 202401 count months. As numbers, a year's end would be a gap of 89."""
    if not (len(times) and 190001 <= times[0] <= 210012):
        return times
    years, months = np.divmod(times, 100)
    valid = (np.isin(months, range(1, 13)) & (years >= 1900) & (years <= 2100)).all()
    return 12 * years + months if valid else times


def _sorted(ids: Ints, times: Floats) -> bool:
    return bool((ids[1:] >= ids[:-1]).all() and ((ids[1:] > ids[:-1]) | (times[1:] >= times[:-1])).all())


def _order(ids: Ints, times: Floats) -> Ints:
    """Sorting one integer is several times quicker than `np.lexsort`, and more so if it holds the row too."""
    ids, moments = _ranks(ids), _ranks(times)
    key = ids * (moments.max() + 1) + moments
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return np.argsort(key)
    key <<= bits
    key |= np.arange(len(key))
    key.sort()
    key &= (1 << bits) - 1
    return np.asarray(key)


def _ranks(values: Array) -> Ints:
    """Integers under 2³¹ in the same order as `values`."""
    low = values.min()
    if values.max().item() - low.item() < 2**31:
        shifted = values - low
        ranks = shifted.astype(np.int64, copy=False)
        if ranks is shifted or (ranks == shifted).all():
            return np.asarray(ranks)
    return np.unique(values, return_inverse=True)[1]
