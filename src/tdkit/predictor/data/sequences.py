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

FEWEST_SAMPLED = 25  # sequences, however long they are


@dataclass
class Sequences:
    task: Task
    columns: Columns
    order: Ints | None  # None if the columns are in order
    first: Bools  # where a sequence starts
    # One part of a long file also holds rows of its neighbours, for the lags and the next step.
    own: slice = field(default_factory=lambda: slice(None))
    spent: Ints | None = None  # rows that an earlier partial_fit has learned from
    hashes: Array | None = None  # of each row's id, where some rows are known by nothing else
    steps: Any = field(default=None, init=False)  # for `steps_of`

    @classmethod
    def sort(
        cls, task: Task, columns: Columns, *, in_order: bool = False, hashes: Array | None = None
    ) -> "Sequences":
        """Rows of one sequence that share a time keep the table's order."""
        times = columns[task.time].values
        if hashes is not None:
            ids = hashes.view(np.int64)
        else:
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
        sequences = cls(task, columns, order, first, hashes=hashes)
        if not task.period:  # two purchases can be alike
            sequences._refuse_repeats()
        return sequences

    def _refuse_repeats(self) -> None:
        tied = (self.gaps == 0) & ~self.last
        rows = np.flatnonzero(tied | np.roll(tied, 1))
        if len(rows):
            cells = pd.DataFrame({name: self.column(name, rows).values for name in self.columns})
            repeated = np.zeros(len(self), bool)
            repeated[rows] = cells.duplicated()
            self.refuse(
                repeated,
                "The table has a repeated row: <place> is there twice, alike in every column that is used. "
                "Remove the duplicates or, if the rows are transactions, give period (--period)",
            )

    def __len__(self) -> int:
        return len(self.first)

    def column(self, name: str, rows: Any = slice(None)) -> Column:
        return self.columns[name].take(rows if self.order is None else self.order[rows])

    def take(self, rows: Ints) -> "Sequences":
        """`rows` are whole sequences."""
        order = rows if self.order is None else self.order[rows]
        return Sequences(self.task, self.columns, order, self.first[rows], hashes=self.hashes)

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

    @property
    def unit(self) -> float:
        """The unit of time, on the scale of `times`."""
        return SECONDS[self.task.time_unit] if self.columns[self.task.time].kind == "date" else 1

    def times(self, name: str) -> Floats:
        """A column of times, on a scale on which they can be subtracted."""
        return moments(self.column(name))

    @cached_property
    def gaps(self) -> Floats:
        """The time to the next row, and 0 on a last row."""
        times, gaps = self.times(self.task.time), np.zeros(len(self))
        np.subtract(times[1:], times[:-1], out=gaps[:-1])
        gaps[self.last] = 0
        return gaps / self.unit

    @cached_property
    def elapsed(self) -> Floats:
        """The time since each row's sequence began."""
        times = self.times(self.task.time)
        return (times - np.repeat(times[self.starts], self.lengths)) / self.unit

    @cached_property
    def keys(self) -> Array:
        """A hash of each sequence's id."""
        if self.hashes is not None:
            return np.asarray(self.hashes[self.starts if self.order is None else self.order[self.starts]])
        if self.task.sequence is None:
            return np.zeros(len(self.starts), np.uint64)
        return self.column(self.task.sequence, self.starts).trimmed().hashes()

    def horizons(self) -> Floats | float:
        """Each row's horizon, in units of time."""
        horizons = horizons_of(self.task, self.columns)
        return horizons if self.order is None or isinstance(horizons, float) else horizons[self.order]

    def chosen(self, which: Ints) -> "Sequences":
        """The sequences with these numbers."""
        return self.take(spans(self.starts[which], self.lengths[which]))

    def shuffled(self, seed: int) -> Ints:
        """The sequences' numbers, in an order that depends only on their ids and `seed`."""
        return np.argsort(pd.util.hash_array(self.keys ^ np.uint64(seed)))

    def sample(self, rows: int, seed: int) -> "Sequences":
        """About `rows` rows of whole sequences, in an order that depends only on their ids and `seed`."""
        shuffled = self.shuffled(seed)
        enough = np.searchsorted(np.cumsum(self.lengths[shuffled]), rows) + 1
        return self.chosen(shuffled[: max(enough, FEWEST_SAMPLED)])


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The rows of each of these stretches, one stretch after another."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths))


def horizons_of(task: Task, columns: Columns) -> Floats | float:
    """The horizon in units of time: one for all the rows, or each one's own, in the table's order."""
    if task.horizon_column is None:
        return np.inf if task.horizon is None else float(task.horizon)
    column = columns[task.horizon_column]
    if not (column.values >= 0).all():
        raise ValueError(
            f"The horizon {task.horizon_column!r} is empty or negative in row "
            f"{np.argmin(column.values >= 0) + 1}. Every row needs a length of time"
        )
    return np.asarray(column.values / SECONDS[task.time_unit] if column.kind == "date" else column.values)


def moments(column: Column) -> Floats:
    """Its times. Those such as 202401 count months: as numbers, a year's end would be a gap of 89."""
    times = column.values
    if column.kind != "number" or not (len(times) and 190001 <= np.fmax.reduce(times) <= 210012):
        return times
    years, months = np.divmod(times, 100)
    valid = (np.isin(months, range(1, 13)) & (years >= 1900)) | np.isnan(times)
    return 12 * years + months if valid.all() else times


def _sorted(ids: Ints, times: Floats) -> bool:
    return bool((ids[1:] >= ids[:-1]).all() and ((ids[1:] > ids[:-1]) | (times[1:] >= times[:-1])).all())


def _order(ids: Ints, times: Floats) -> Ints:
    """Sorting one integer is several times quicker than `np.lexsort`, and more so if it holds the row too."""
    ids, moments = _ranks(ids), _ranks(times)
    key = ids * (moments.max() + 1) + moments
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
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
