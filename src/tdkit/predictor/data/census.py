"""Counts and moments of a table. Those of its parts add up to those of the whole."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdkit.core.arrays import Floats
from tdkit.core.compiler import kernel, vectorised
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.targets import Outcome
from tdkit.tables.columns import Column

MOST_LEVELS = 100_000  # of one column; rarer ones count as unseen
COMMON = 5  # sequences. A level that fewer have could point to a person, and its mean is mostly noise.
COMMON_SHARE = 0.05  # of the sequences, where that is fewer: a small table's states are each visited seldom
LARGEST = 1e150  # the squares of larger numbers overflow
BLOCK = 2**15  # values, which stay in the cache for all their passes


class Moments(NamedTuple):
    """A summary of the values of a column of numbers."""

    given: int
    mean: float
    squares: float  # about the mean
    low: float
    high: float

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of values together."""
        given, shift = self.given + other.given, other.mean - self.mean
        share = other.given / max(given, 1)
        squares = self.squares + other.squares + shift * shift * self.given * share
        return Moments(
            given, self.mean + shift * share, squares, min(self.low, other.low), max(self.high, other.high)
        )


@dataclass
class Census:
    """What preprocessing needs to know of a whole table."""

    rows: int = 0
    finished: int = 0
    unfinished: int = 0
    numbers: dict[str, Moments] = field(default_factory=dict)
    levels: dict[str, Counter[str]] = field(default_factory=dict)  # rows by level; "" is the missing
    holders: dict[str, Counter[str]] = field(default_factory=dict)  # the sequences that have each level
    outcomes: set[Any] = field(default_factory=set)  # all the labels, or a few of the numbers
    least_reward: float = math.inf

    @classmethod
    def of(cls, sequences: Sequences, steps: Steps) -> "Census":
        """The census of one part of a table."""
        task, own = sequences.task, sequences.own
        census = cls(len(steps.last[own]), int(steps.ends[own].sum()), int(steps.open[own].sum()))
        census.least_reward = float(steps.rewards.min(initial=math.inf))
        # Counts and moments need no order, so a part that is the whole table is not gathered into one.
        whole = census.rows == len(sequences.columns[task.time].values)
        for name in task.features:
            column = sequences.columns[name] if whole else sequences.column(name, own)
            if column.kind == "text":
                census.levels[name] = _counted(column)
                census.holders[name] = _counted(_once_a_sequence(sequences, name))
            else:
                census.numbers[name] = _moments(sequences, name, column)
        if isinstance(task.target, Outcome):
            outcomes = sequences.column(task.column, own).take(steps.ends[own]).trimmed()
            census.outcomes = set(
                outcomes.labels if outcomes.kind == "text" else np.unique(outcomes.values)[:3]
            )
        return census

    def __add__(self, other: "Census") -> "Census":
        if not self.rows:
            return other
        return Census(
            self.rows + other.rows,
            self.finished + other.finished,
            self.unfinished + other.unfinished,
            {name: moments.merged(other.numbers[name]) for name, moments in self.numbers.items()},
            _added(self.levels, other.levels),
            _added(self.holders, other.holders),
            self.outcomes | other.outcomes,
            min(self.least_reward, other.least_reward),
        )

    def common(self, name: str) -> list[str]:
        """The levels of a category that a model may learn from and store, in sorted order."""
        sequences = self.finished + self.unfinished
        # In a single stream it is a row, and not a sequence, that a label could identify.
        counts, total = (self.holders[name], sequences) if sequences > 1 else (self.levels[name], self.rows)
        fewest = min(COMMON, COMMON_SHARE * total)
        held_by = [count for level, count in counts.items() if level]
        if sequences > 1 and held_by.count(1) > len(held_by) / 2:  # however small the table, these are names
            fewest = max(fewest, 2)
        return sorted(level for level, count in counts.most_common(MOST_LEVELS) if count >= fewest)

    def missing(self, name: str) -> int:
        """How many rows have no value in a column."""
        return self.levels[name][""] if name in self.levels else self.rows - self.numbers[name].given


def _counted(column: Column) -> Counter[str]:
    counts = np.bincount(column.values + 1, minlength=len(column.labels) + 1).tolist()
    return +Counter(dict(zip(["", *column.labels], counts, strict=True)))


def _once_a_sequence(sequences: Sequences, name: str) -> Column:
    """The column at the rows where a sequence first has a level."""
    column = sequences.column(name)
    changes = np.flatnonzero(sequences.first | (column.values != np.roll(column.values, 1)))
    pairs = np.cumsum(sequences.first[changes]) * (len(column.labels) + 1) + column.values[changes]
    rows = changes[~pd.Index(pairs).duplicated()]
    own = range(len(sequences))[sequences.own]
    return column.take(rows[(rows >= own.start) & (rows < own.stop)])


def _added(one: dict[str, Counter[str]], other: dict[str, Counter[str]]) -> dict[str, Counter[str]]:
    sums = {name: counts + other.get(name, Counter()) for name, counts in one.items()}
    return {name: Counter(dict(counts.most_common(MOST_LEVELS))) for name, counts in sums.items()}


def _moments(sequences: Sequences, name: str, column: Column) -> Moments:
    moments = Moments(0, 0.0, 0.0, math.inf, -math.inf)
    for start in range(0, len(column.values), BLOCK):
        block = column.values[start : start + BLOCK]
        low, high = float(np.fmin.reduce(block)), float(np.fmax.reduce(block))
        if max(-low, high) > LARGEST:
            row = np.argmax(np.abs(sequences.column(name).values) > LARGEST)
            raise ValueError(
                f"In {sequences.place(row)}, {name!r} is infinite or over 1e150. Correct it or leave it empty"
            )
        if not math.isnan(low):
            moments = moments.merged(Moments(*_spread(block), low, high))
    return moments


@kernel
@vectorised
def _spread(values: Floats) -> tuple[int, float, float]:
    """The count, mean and squared deviations of the values that are not NaN."""
    given, total, squares = 0, 0.0, 0.0
    for i in range(len(values)):
        given += values[i] == values[i]
        total += values[i] if values[i] == values[i] else 0.0
    mean = total / given
    for i in range(len(values)):
        squares += (values[i] - mean) * (values[i] - mean) if values[i] == values[i] else 0.0
    return given, mean, squares
