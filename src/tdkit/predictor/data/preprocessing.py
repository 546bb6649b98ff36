"""Preprocessing: typed columns become a matrix of features, whose first row is the constant 1."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tdkit.core import arrays
from tdkit.core.arrays import Array, Floats, Ints
from tdkit.predictor.data.census import Census, Moments
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.tables.columns import Column, text_column
from tdkit.tables.frames import Columns
from tdkit.tables.labels import Vocabulary

MOST_FEATURES = 4000  # after encoding, times the number of labels
GROUPS = 5  # of sequences, for encoding a category by its mean return
PRIOR = 3  # sequences' worth of the overall mean that a level's mean is shrunk with
LONG = 100  # rows of one sequence that count as a further sequence in a level's mean
LOG_SHIFT = 20  # a logarithm is of the value plus its standard deviation over this, so that 0 has one
DRAWS = 64  # levels that stand in for an unseen one, each drawn in proportion to its share
BLOCK = 2**17  # numbers in a block of features, which then stays in the cache
FEWEST_ROWS = 2000  # of a block, so that a wide table is not all overhead
POOLED = "(rare level)"  # takes the place of a label that must not be stored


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
        """From the moments of a column of so many rows."""
        given, mean, squares, low, high = moments
        if low < high:
            return cls(name, mean, math.sqrt(squares / given) or 1.0, low, high, given < rows)
        only = low if given else 0.0
        return cls(name, only, 1.0, only, only, 0 < given < rows)

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def prepare(self, column: Column) -> Array:
        """What `write` takes for each row."""
        return column.values

    def write(self, out: Floats, values: Floats, groups: Ints | None) -> None:
        """Fill `out`, [width, rows]. `groups` is None when predicting, and then values are clipped."""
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
    """One indicator per level or, given `means`, the level's mean return.

    Only common levels are kept. The rest are pooled: they are all zeros, like a level that was never seen,
    and `RowEncoder.averaged` gives both the average prediction.

    `means` is [outputs, GROUPS + 1, levels + 1]. A training row gets the mean over the other groups of
    sequences, so that it cannot see its own return. The last group is the mean over them all.
    """

    name: str
    levels: list[str]
    means: Floats | None = None
    shares: Floats | None = None  # of the training rows, for each level and then the pool; None for equal

    @classmethod
    def of(cls, name: str, census: Census) -> "Category":
        """From the census's counts of the column's levels."""
        levels = [level for level in census.common(name) if level != POOLED]
        rows = [census.levels[name][level] for level in levels]
        return cls(name, levels, shares=np.array([*rows, census.rows - sum(rows)]) / census.rows)

    @property
    def width(self) -> int:
        return len(self.levels if self.means is None else self.means)

    @property
    def is_averaged(self) -> bool:
        """Whether unseen levels are averaged over. A file with means but no shares has only their mean, 0."""
        return bool(self.levels) and (self.means is None or self.shares is not None)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    def prepare(self, column: Column) -> Array:
        """Each row's position among the levels. That of the pool is one past the last."""
        if not self.levels:
            return np.zeros(len(column.values), np.int64)
        places = self._vocabulary.find([*column.labels, ""])
        return np.asarray(np.where(places < 0, len(self.levels), places)[column.values])

    @cached_property
    def draws(self) -> Ints:
        """`DRAWS` levels, at even steps through the training rows when those are sorted by level."""
        shares = np.append(np.ones(len(self.levels)), 0) if self.shares is None else self.shares
        order = np.arange(len(shares)) if self.means is None else np.argsort(self.means[0, GROUPS])
        ends = np.cumsum(shares[order]) / shares.sum()
        return np.asarray(order[np.searchsorted(ends, (np.arange(DRAWS) + 0.5) / DRAWS)])

    def write(self, out: Floats, codes: Ints, groups: Ints | None) -> None:
        """Fill `out`, [width, rows]. `groups` is None when predicting."""
        if self.means is not None:
            out[:] = self.means[:, GROUPS if groups is None else groups, codes]
            return
        out[:] = 0
        seen = np.flatnonzero(codes < len(self.levels))
        out[codes[seen], seen] = 1

    def by_means(self, sequences: Sequences, steps: Steps) -> "Category":
        """The same category, encoded by its levels' mean returns."""
        seen = steps.unseen < 1
        codes, size = self.prepare(sequences.column(self.name))[seen], len(self.levels) + 1
        owners = np.cumsum(sequences.first)[seen]
        pairs = pd.factorize(owners * size + codes)[0]
        # The rows of one sequence share a return, so they count as one, unless it is long.
        weights = np.minimum(1 / np.bincount(pairs)[pairs] + 1 / LONG, 1)
        cells = _groups(sequences)[seen] * size + codes

        def totals(values: Any) -> Floats:
            by_group = np.bincount(cells, weights * values, (GROUPS + 1) * size).reshape(-1, size)
            return np.asarray(by_group.sum(axis=0) - by_group, float)

        counts = totals(1.0)
        sums = np.array([totals(output) for output in steps.realised[:, seen] / (1 - steps.unseen[seen])])
        overall = sums.sum(axis=2, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1e-300)
        means = (sums - overall * counts) / (counts + PRIOR)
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
    """Turns rows into features: the constant, the parts, and for each lag an indicator and the parts."""

    parts: list[Number | Category]
    lags: int

    @classmethod
    def of(cls, names: list[str], census: Census, lags: int) -> "RowEncoder":
        """An encoder for the named columns, with an indicator for each common level."""
        parts: list[Number | Category] = []
        for name in names:
            if name in census.numbers:
                parts.append(Number.of(name, census.numbers[name], census.rows))
            else:
                parts.append(Category.of(name, census))
        return cls(parts, lags)

    @property
    def width(self) -> int:
        return 1 + self.lags + (self.lags + 1) * sum(part.width for part in self.parts)

    @property
    def _categories(self) -> list[Category]:
        return [part for part in self.parts if isinstance(part, Category)]

    def identifiers(self) -> set[str]:
        """The categories with no common level, such as e-mail addresses. They are not features."""
        return {part.name for part in self._categories if not part.levels}

    def constants(self) -> set[str]:
        """The columns that no prediction depends on: `identifiers`, and numbers that never varied."""
        numbers = (part for part in self.parts if isinstance(part, Number))
        unvaried = {part.name for part in numbers if part.low == part.high and not part.indicator}
        return unvaried | self.identifiers()

    def anonymised(self, columns: Columns) -> Columns:
        """The columns with `POOLED` for every label that is not a level, so that they can be stored."""
        safe = dict(columns)
        for part in self._categories:
            if part.name in columns:
                labels = np.array([*part.levels, POOLED], object)[part.prepare(columns[part.name])]
                safe[part.name] = text_column(pd.Series(labels, dtype=object), str)
        return safe

    def warn_of_unseen(self, columns: Columns) -> None:
        """Say how many rows have a level that the model does not know, if any do."""
        counts = []
        for part in self._categories:
            if part.levels and (rows := np.sum(part.prepare(columns[part.name]) == len(part.levels))):
                counts.append(f"{rows:,} of {len(columns[part.name].values):,} rows in {part.name!r}")
        if counts:
            message = f"Levels that were unseen or rare in training count as average: {', '.join(counts)}"
            warnings.warn(message, stacklevel=2)

    def averaged(self, predict: Callable[[Floats], Floats], x: Floats) -> Floats:
        """`predict(x)`, but where a row has an unseen level, the mean over the levels that it might have had.

        `predict` maps [features, rows] to [..., rows]. Average features would not do: a tree would send them
        all down one branch, and a logistic model would average the odds' logarithms.
        """
        values = predict(x)
        places = self._category_places
        if not places:
            return values
        unseen = np.array([~x[features].any(axis=0) for _, features in places])
        rows = np.flatnonzero(unseen.any(axis=0))
        if not len(rows):
            return values
        involved = np.flatnonzero(unseen.any(axis=1))
        choices, counts = np.unique(self._draws[:, involved], axis=0, return_counts=True)
        filled = np.ascontiguousarray(x[:, rows])
        values[..., rows] = 0
        for choice, count in zip(choices, counts, strict=True):
            for i, level in zip(involved, choice, strict=True):
                part, features = places[i]
                encoded = np.empty((part.width, 1))
                part.write(encoded, np.array([level]), None)
                filled[features, unseen[i, rows]] = encoded
            values[..., rows] += count / DRAWS * predict(filled)
        return values

    @cached_property
    def _category_places(self) -> list[tuple[Category, slice]]:
        """Each category that is averaged, at each lag, and its place among the features."""
        places, at = [], 0
        for _ in range(self.lags + 1):
            at += 1  # the constant, or a lag's indicator
            for part in self.parts:
                if isinstance(part, Category) and part.is_averaged:
                    places.append((part, slice(at, at + part.width)))
                at += part.width
        return places

    @cached_property
    def _draws(self) -> Ints:
        """[DRAWS, places]: shuffled so that columns are independent, but the same at each lag of a column."""
        names = [part.name for part in self.parts]
        draws = [
            np.random.default_rng(names.index(part.name)).permutation(part.draws)
            for part, _ in self._category_places
        ]
        return np.column_stack(draws)

    def wider_than(self, most: int) -> list[Category]:
        """The categories that have over `most` indicators."""
        return [part for part in self._categories if part.means is None and part.width > most]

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
                shift = part.scale / LOG_SHIFT
                logs = np.log(values[~np.isnan(values)] + shift)
                if len(pd.unique(logs)) > 2:
                    logarithms.append(
                        replace(part, mean=logs.mean(), scale=logs.std(), indicator=False, shift=shift)
                    )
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
        groups: Array | None = None
        if training:
            by_means = any(part.means is not None for part in self._categories)
            groups = _groups(sequences) if by_means else np.zeros(len(sequences), np.int8)
        positions = sequences.positions if self.lags else None
        span = range(len(sequences))[sequences.own]
        return self._blocks(sequences.columns, span, sequences.order, positions, groups)

    def unordered_blocks(self, columns: Columns, rows: int) -> Iterator[tuple[slice, Floats]]:
        """Without lags, a prediction needs neither the sequence nor the time."""
        return self._blocks(columns, range(rows), None, None, None)

    def matrix(self, sequences: Sequences) -> Floats:
        """The training features of every row, as [features, rows]."""
        out = arrays.zeros("The matrix of features", self.width, len(sequences))
        for rows, block in self.blocks(sequences, training=True):
            out[:, rows] = block
        return out

    def _blocks(
        self, columns: Columns, span: range, order: Ints | None, positions: Any, groups: Any
    ) -> Iterator[tuple[slice, Floats]]:
        prepared = [part.prepare(columns[part.name]) for part in self.parts]
        width = self.width
        size = max(BLOCK // width, FEWEST_ROWS)
        for start in span[::size]:
            rows = slice(start, min(start + size, span.stop))
            out = np.empty((width, rows.stop - start))
            out[0] = 1
            at = 1
            for lag in range(self.lags + 1):
                source: Any = rows
                if lag:  # before its start, a sequence is taken to repeat its first row
                    source = np.arange(start, rows.stop) - np.minimum(positions[rows], lag)
                    out[at] = positions[rows] < lag
                    at += 1
                source = source if order is None else order[source]
                for part, values in zip(self.parts, prepared, strict=True):
                    part.write(
                        out[at : at + part.width],
                        _rows(values, source),
                        None if groups is None else groups[rows],
                    )
                    at += part.width
            yield rows, out
