"""Preprocessing: typed columns become a matrix of features, whose first row is the constant 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tdkit.core import arrays
from tdkit.core.arrays import Array, Floats, Ints
from tdkit.predictor.data.census import MOST_LEVELS, Census, Moments
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns

MOST_FEATURES = 4000  # after encoding, times the number of labels
GROUPS = 5  # of sequences, for encoding a category by its mean return


@dataclass(frozen=True)
class Number:
    """Standardised. A missing value becomes the mean, with an indicator if the training data had any."""

    name: str
    mean: float
    scale: float
    low: float
    high: float
    indicator: bool
    shift: float | None = None  # if given, the feature is the logarithm of the value plus this

    @classmethod
    def of(cls, name: str, moments: Moments, rows: int) -> "Number":
        given, mean, squares, low, high = moments
        if low < high:
            return cls(name, mean, math.sqrt(squares / given) or 1.0, low, high, given < rows)
        only = low if given else 0.0
        return cls(name, only, 1.0, only, only, 0 < given < rows)

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def prepare(self, column: Column) -> Array:
        return column.values

    def write(self, out: Floats, values: Floats, groups: Ints | None) -> None:
        if groups is None:
            values = np.minimum(np.maximum(values, self.low), self.high)
        if self.shift is not None:
            values = np.log(np.maximum(values, 0) + self.shift)
        np.subtract(values, self.mean, out=out[0])
        out[0] *= 1 / self.scale
        missing = np.isnan(values)
        if missing.any():
            out[0, missing] = 0
        out[1:] = missing


@dataclass(frozen=True)
class Category:
    """One indicator per level or, given `means`, the level's mean return. An unseen level is all zeros.

    `means` is [outputs, GROUPS + 1, levels + 1]. A training row gets the mean over the other groups of
    sequences, so that it cannot see its own return. The last group is the mean over them all.
    """

    name: str
    levels: list[str]
    means: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.levels if self.means is None else self.means)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: i for i, level in enumerate(self.levels)}

    def prepare(self, column: Column) -> Array:
        unseen = len(self.levels)
        return np.array([self._places.get(label, unseen) for label in (*column.labels, "")])[column.values]

    def write(self, out: Floats, codes: Ints, groups: Ints | None) -> None:
        if self.means is not None:
            out[:] = self.means[:, GROUPS if groups is None else groups, codes]
            return
        out[:] = 0
        seen = np.flatnonzero(codes < len(self.levels))
        out[codes[seen], seen] = 1

    def by_means(self, sequences: Sequences, steps: Steps) -> "Category":
        seen = steps.unseen < 1
        codes, size = self.prepare(sequences.column(self.name))[seen], len(self.levels) + 1
        owners = np.cumsum(sequences.first)[seen]
        pairs = pd.factorize(owners * size + codes)[0]
        # The rows of one sequence share a return, so they count as one, unless it is long.
        weights = np.minimum(1 / np.bincount(pairs)[pairs] + 0.01, 1)
        cells = _groups(sequences)[seen] * size + codes

        def totals(values: Any) -> Floats:
            by_group = np.bincount(cells, weights * values, (GROUPS + 1) * size).reshape(-1, size)
            return np.asarray(by_group.sum(axis=0) - by_group, float)

        counts = totals(1.0)
        sums = np.array([totals(output) for output in steps.realised[:, seen] / (1 - steps.unseen[seen])])
        overall = sums.sum(axis=2, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1e-300)
        means = (sums - overall * counts) / (counts + 3)  # shrunk towards the overall mean
        means[:, :, -1] = 0
        spread = np.sqrt((means[:, -1] ** 2 @ counts[-1]) / (counts[-1].sum() + 1e-300))
        return replace(self, means=means / np.where(spread > 0, spread, 1)[:, None, None])


def _rows(values: Array, rows: Any) -> Array:
    # Gathering shuffled rows is most of a linear fit. With "clip", NumPy skips a pass that checks them.
    return values[rows] if isinstance(rows, slice) else np.asarray(values.take(rows, mode="clip"))


def _groups(sequences: Sequences) -> Ints:
    return np.repeat(sequences.keys % np.uint64(GROUPS), sequences.lengths).astype(np.int64)


@dataclass(frozen=True)
class RowEncoder:
    parts: list[Number | Category]
    lags: int

    @classmethod
    def of(cls, names: list[str], census: Census, lags: int) -> "RowEncoder":
        parts: list[Number | Category] = []
        for name in names:
            if name in census.numbers:
                parts.append(Number.of(name, census.numbers[name], census.rows))
            else:
                common = census.levels[name].most_common(MOST_LEVELS)
                parts.append(Category(name, sorted(level for level, _ in common)))
        return cls(parts, lags)

    @property
    def width(self) -> int:
        return 1 + self.lags + (self.lags + 1) * sum(part.width for part in self.parts)

    def constants(self) -> set[str]:
        """The numbers that never varied in training. No prediction depends on them."""
        numbers = (part for part in self.parts if isinstance(part, Number))
        return {part.name for part in numbers if part.low == part.high and not part.indicator}

    def wider_than(self, most: int) -> list[Category]:
        return [
            part
            for part in self.parts
            if isinstance(part, Category) and part.means is None and part.width > most
        ]

    def narrowed(self, most: int, sequences: Sequences, steps: Steps) -> "RowEncoder":
        """With categories of over `most` levels encoded by their means."""
        narrow = {part.name: part.by_means(sequences, steps) for part in self.wider_than(most)}
        return replace(self, parts=[narrow.get(part.name, part) for part in self.parts])

    def curved(self, sequences: Sequences) -> "RowEncoder":
        """With the logarithms of amounts and counts added, so that a linear model can form ratios."""
        logarithms = []
        for part in self.parts:
            if isinstance(part, Number) and 0 <= part.low < part.scale:
                values = sequences.column(part.name).values
                logs = np.log(values[~np.isnan(values)] + part.scale / 20)
                if len(pd.unique(logs)) > 2:
                    moments = {"mean": logs.mean(), "scale": logs.std()}
                    logarithms.append(replace(part, **moments, indicator=False, shift=part.scale / 20))
        return replace(self, parts=[*self.parts, *logarithms])

    def covering(self, census: Census) -> "RowEncoder":
        """With the ranges that predictions are clipped to stretched over more training rows."""
        parts = list(self.parts)
        for i, part in enumerate(parts):
            if isinstance(part, Number):
                seen = census.numbers[part.name]
                parts[i] = replace(part, low=min(part.low, seen.low), high=max(part.high, seen.high))
        return replace(self, parts=parts)

    def blocks(self, sequences: Sequences, *, training: bool) -> Iterator[tuple[slice, Floats]]:
        """The features of a few rows at a time. To predict, numbers are clipped to the training range."""
        by_means = any(isinstance(part, Category) and part.means is not None for part in self.parts)
        groups = (_groups(sequences) if by_means else np.zeros(len(sequences), np.int8)) if training else None
        positions = sequences.positions if self.lags else None
        span = range(len(sequences))[sequences.own]
        return self._blocks(sequences.columns, span, sequences.order, positions, groups)

    def unordered_blocks(self, columns: Columns, rows: int) -> Iterator[tuple[slice, Floats]]:
        """Without lags, a prediction needs neither the sequence nor the time."""
        return self._blocks(columns, range(rows), None, None, None)

    def matrix(self, sequences: Sequences) -> Floats:
        out = arrays.zeros("The matrix of features", self.width, len(sequences))
        for rows, block in self.blocks(sequences, training=True):
            out[:, rows] = block
        return out

    def _blocks(
        self, columns: Columns, span: range, order: Ints | None, positions: Any, groups: Any
    ) -> Iterator[tuple[slice, Floats]]:
        prepared = [part.prepare(columns[part.name]) for part in self.parts]
        width = self.width
        size = max(2**17 // width, 2000)
        for start in span[::size]:
            rows = slice(start, min(start + size, span.stop))
            out, at = np.empty((width, rows.stop - start)), 1
            out[0] = 1
            for lag in range(self.lags + 1):
                source: Any = rows
                if lag:  # before its start, a sequence is taken to repeat its first row
                    source = np.arange(start, rows.stop) - np.minimum(positions[rows], lag)
                    out[at], at = positions[rows] < lag, at + 1
                source = source if order is None else order[source]
                for part, values in zip(self.parts, prepared, strict=True):
                    part.write(
                        out[at : at + part.width],
                        _rows(values, source),
                        None if groups is None else groups[rows],
                    )
                    at += part.width
            yield rows, out
