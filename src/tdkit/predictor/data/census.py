"""Counts and moments of a table. Those of its parts add up to those of the whole."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.compiler import kernel, vectorised
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.targets import Outcome
from tdkit.tables.columns import Column

MOST_LEVELS = 100_000  # of one column; rarer ones count as unseen


class Moments(NamedTuple):
    given: int
    mean: float
    squares: float  # about the mean
    low: float
    high: float

    def merged(self, other: "Moments") -> "Moments":
        given, shift = self.given + other.given, other.mean - self.mean
        share = other.given / max(given, 1)
        squares = self.squares + other.squares + shift * shift * self.given * share
        return Moments(
            given, self.mean + shift * share, squares, min(self.low, other.low), max(self.high, other.high)
        )


@dataclass
class Census:
    rows: int = 0
    finished: int = 0
    unfinished: int = 0
    numbers: dict[str, Moments] = field(default_factory=dict)
    levels: dict[str, Counter[str]] = field(default_factory=dict)  # "" counts the missing
    outcomes: set[Any] = field(default_factory=set)  # all the labels, or a few of the numbers

    @classmethod
    def of(cls, sequences: Sequences, steps: Steps) -> "Census":
        task, own = sequences.task, sequences.own
        census = cls(len(steps.last[own]), int(steps.ends[own].sum()), int(steps.open[own].sum()))
        whole = census.rows == len(sequences.columns[task.time].values)
        for name in task.features:
            column = sequences.columns[name] if whole else sequences.column(name, own)
            if column.kind == "text":
                counts = np.bincount(column.values + 1, minlength=len(column.labels) + 1).tolist()
                census.levels[name] = +Counter(dict(zip(["", *column.labels], counts, strict=True)))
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
        levels = {name: counts + other.levels.get(name, Counter()) for name, counts in self.levels.items()}
        return Census(
            self.rows + other.rows,
            self.finished + other.finished,
            self.unfinished + other.unfinished,
            {name: moments.merged(other.numbers[name]) for name, moments in self.numbers.items()},
            {name: Counter(dict(counts.most_common(MOST_LEVELS))) for name, counts in levels.items()},
            self.outcomes | other.outcomes,
        )

    def missing(self, name: str) -> int:
        return self.levels[name][""] if name in self.levels else self.rows - self.numbers[name].given


def _moments(sequences: Sequences, name: str, column: Column) -> Moments:
    moments = Moments(0, 0.0, 0.0, math.inf, -math.inf)
    for start in range(0, len(column.values), 2**15):  # a block stays in the cache for all its passes
        block = column.values[start : start + 2**15]
        low, high = float(np.fmin.reduce(block)), float(np.fmax.reduce(block))
        if max(-low, high) > 1e150:
            row = np.argmax(np.abs(sequences.column(name).values) > 1e150)
            raise ValueError(
                f"In {sequences.place(row)}, {name!r} is infinite or over 1e150. Correct it or leave it empty"
            )
        if not math.isnan(low):
            moments = moments.merged(Moments(*_spread(block), low, high))
    return moments


@kernel
@vectorised
def _spread(values: Floats) -> tuple[int, float, float]:
    given, total, squares = 0, 0.0, 0.0
    for i in range(len(values)):
        given += values[i] == values[i]
        total += values[i] if values[i] == values[i] else 0.0
    mean = total / given
    for i in range(len(values)):
        squares += (values[i] - mean) * (values[i] - mean) if values[i] == values[i] else 0.0
    return given, mean, squares
