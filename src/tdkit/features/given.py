"""Features that the user supplies: as the observation itself, a matrix, a list of indices or a function."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.features.base import Encoding, Features
from tdkit.features.encoders import Encoder
from tdkit.features.tabular import Grouped

_MOST_ACTIVE = 1024  # features that may be on at once, unless the user says more
# A function is tabulated only while that takes about a second, and 128 MB.
_MOST_STATES, _MOST_CELLS = 2**17, 2**24


class Unchanged(Encoder):
    """For observations that are feature vectors already."""

    def encode(self, observation: Floats, row: Array) -> Any:
        return observation


@dataclass(frozen=True)
class Identity(Features):
    """The observation is the feature vector. No constant is added."""

    def bind(self, problem: Problem) -> Encoding:
        return self.on_vectors(problem, Unchanged(len(self.numeric(problem).low)))


class Indexed(Encoder):
    """Binary features that arrive as indices. A list that is shorter than its row ends at a -1."""

    sparse = True
    most: Final[int]

    def encode(self, observation: Any, row: Array) -> Any:
        return self.recall(observation)

    def keep(self, x: Ints, row: Array) -> None:
        for i in range(len(x)):
            row[i] = x[i]
        if len(x) < len(row):
            row[len(x)] = -1

    def recall(self, row: Array) -> Any:
        count = 0
        while count < len(row) and row[count] >= 0:
            count += 1
        return row[:count]

    def width(self) -> int:
        return self.most

    def holds(self, rows: Array) -> bool:
        return super().holds(np.maximum(rows, 0))


class IndexReader:
    """Reads observations that list their active features."""

    def __init__(self, size: int, most: int) -> None:
        self.size, self.most = size, most

    def blank(self) -> Ints:
        return np.zeros(0, np.int64)

    def encode(self, value: Any, name: str = "observation") -> Ints:
        indices = checks.numeric(name, value, None)
        if indices.ndim != 1:
            raise ValueError(f"{name} must list the active features, not be {checks.show.repr(value)}")
        return self._checked(name, indices, None)

    def encode_many(self, values: Any, name: str = "observations", unused: Bools | None = None) -> Ints:
        values = np.asarray(values) if hasattr(values, "columns") else values  # a data frame
        if not isinstance(values, np.ndarray) or values.dtype == object:  # the lists may differ in length
            lists = [self.encode(value, name) for value in values]
            values = np.full((len(lists), max(map(len, lists), default=0)), -1)
            for row, indices in zip(values, lists, strict=True):
                row[: len(indices)] = indices
        if values.ndim != 2 or (unused is not None and len(values) != len(unused)):
            raise ValueError(f"{name} must hold a list of active features for each row, not {values.shape}")
        return self._checked(name, checks.numeric(name, values, None), unused)

    def _checked(self, name: str, indices: Array, unused: Bools | None) -> Ints:
        if indices.shape[-1] > self.most:
            raise ValueError(
                f"{name} has {indices.shape[-1]} active features: pass Active(most=...) that many"
            )
        if indices.size and not (
            indices.dtype.kind in "iu" and indices.min() >= 0 and indices.max() < self.size
        ):
            indices = indices if unused is None else np.where(unused[:, None], -1.0, indices)
            padding = np.logical_and.accumulate(indices[..., ::-1] == -1, axis=-1)[..., ::-1]
            good = padding | ((indices >= 0) & (indices < self.size) & (indices.dtype != bool))
            demand = f"indices from 0 to {self.size - 1}, with -1 only as padding at the end"
            checks.require(name, indices, good & (indices % 1 == 0), demand)
        return np.ascontiguousarray(indices, np.int64)


@dataclass(frozen=True)
class Active(Features):
    """An observation lists which of `size` binary features are on.

    Lists may differ in length, up to `most`: by default 1,024, or the length of the observation space.
    """

    size: int
    most: int | None = None

    def bind(self, problem: Problem) -> Encoding:
        size = checks.integer("size", self.size, 1)
        most = max(math.prod(problem.observations.space.shape or ()), min(size, _MOST_ACTIVE))
        most = most if self.most is None else checks.integer("most", self.most, 1)
        return Encoding(IndexReader(size, most), Indexed(size, most))


def _unit_weights(matrix: Floats) -> Any:
    """Weights that give every row of a feature matrix the value 1, or 1.0 if there are none."""
    totals = matrix.sum(axis=1)
    if totals[0] and np.allclose(totals, totals[0], atol=0):
        return 1 / totals[0]
    weights = np.linalg.lstsq(matrix, np.ones(len(matrix)))[0]
    return weights if np.allclose(matrix @ weights, 1) else 1.0


class DenseRows(Encoder):
    """Looks up a state's features in a matrix."""

    table: Final[Floats]

    def encode(self, observation: int, row: Array) -> Any:
        return self.table[np.uint64(observation)]

    def unit(self) -> Any:
        return _unit_weights(self.table)


class BinaryRows(Indexed):
    """Looks up a state's active features in a table of indices, padded with -1."""

    table: Final[Ints]

    def encode(self, observation: int, row: Array) -> Any:
        return self.recall(self.table[np.uint64(observation)])

    def unit(self) -> Any:
        matrix = np.zeros((len(self.table), self.size + 1))  # the padding, -1, marks a spare column
        np.put_along_axis(matrix, self.table, 1, axis=1)
        return _unit_weights(matrix[:, :-1])


@dataclass(frozen=True, eq=False)
class Table(Features):
    """A row of features for each state. A matrix of 0 and 1 is treated as sparse binary features."""

    values: Any

    def __init__(self, matrix: Any) -> None:
        object.__setattr__(self, "values", checks.finite("matrix", matrix).copy())

    def __repr__(self) -> str:
        return f"Table({'×'.join(map(str, self.values.shape))} matrix)"

    def bind(self, problem: Problem) -> Encoding:
        states, matrix = self.finite(problem), self.values
        if matrix.ndim != 2 or len(matrix) != states.size or matrix.size == 0:
            raise ValueError(
                f"matrix must have a row for each of {states.size} states, not shape {matrix.shape}"
            )
        if not (matrix.any() and np.isin(matrix, (0, 1)).all()):
            return Encoding(states, DenseRows(matrix.shape[1], matrix))
        if (matrix.sum(axis=1) == 1).all():
            return Encoding(states, Grouped(matrix.shape[1], matrix.argmax(axis=1)))
        order = np.argsort(-matrix, kind="stable")[:, : int(matrix.sum(axis=1).max())]
        lists = np.where(np.take_along_axis(matrix, order, axis=1) == 1, order, -1)
        return Encoding(states, BinaryRows(matrix.shape[1], lists.shape[1], np.ascontiguousarray(lists)))


class FunctionReader:
    """Reads observations by calling the user's function, and checks what it returns."""

    def __init__(self, function: Callable[[Any], Any], space: Any, example: Any) -> None:
        self.function, self.space = function, space
        self.size = checks.numeric("The features' result", function(example)).size

    def blank(self) -> Floats:
        return np.zeros(self.size)

    def encode(self, value: Any, name: str = "observation") -> Floats:
        if isinstance(self.space, Finite):
            value = self.space.decode(self.space.encode(value, name))
        what = f"features({name})"
        return checks.shaped(what, checks.finite(what, self.function(value)).flatten(), (self.size,))

    def encode_many(self, values: Any, name: str = "observations", unused: Bools | None = None) -> Floats:
        values = self.space.elements(values, name, unused)
        table = zeros(f"The features of {name}", len(values), self.size)
        if unused is not None:
            checks.shaped(name, table, (len(unused), self.size))
        for row, value in enumerate(values):
            if unused is None or not unused[row]:
                table[row] = self.encode(value, f"{name}[{row}]")
        return table


@dataclass(frozen=True)
class Function(Features):
    """What `features=a function` means: tabulated on a small finite space, or else called each step."""

    function: Callable[[Any], Any]

    def bind(self, problem: Problem) -> Encoding:
        states = problem.observations
        space = copy.deepcopy(states.space)
        space.seed(0)
        reader = FunctionReader(self.function, states, space.sample())
        if reader.size == 0:
            raise ValueError("The features function must return at least one number")
        if (
            isinstance(states, Finite)
            and states.size <= _MOST_STATES
            and states.size * reader.size <= _MOST_CELLS
        ):
            return Table([reader.encode(states.decode(state)) for state in range(states.size)]).bind(problem)
        return Encoding(reader, Unchanged(reader.size))
