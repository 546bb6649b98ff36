"""From observations to a batch network's inputs.

An observation is checked by a reader, kept as a row of features, and gathered into a float32 table when a
network needs it. Rows are kept raw, so that old experience is standardised by the latest statistics.
"""

import math
from typing import Any, Final, NamedTuple

import numpy as np
from gymnasium import spaces

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import kernel, outlined
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector
from tdkit.features.base import Encoding, Features, Reader
from tdkit.features.encoders import Dense, active
from tdkit.features.given import Unchanged
from tdkit.neural import inputs as streaming
from tdkit.neural.minibatch.network import BatchNetwork

MOST_CATEGORIES = 1024
"""Beyond this many, one-hot inputs are each seen too seldom to learn from."""
_TABLE_ENTRIES = 2**22  # bounds the memory of a table of inputs


class BatchInputs(streaming.Inputs):
    """Binary features, which are on a good scale already."""

    @kernel
    def gather(self, rows: Array, picks: Ints, table: Array) -> None:
        """Write the inputs for `rows[picks]` into the first rows and columns of a table."""
        for row in range(len(picks)):
            for i in range(self.encoder.size):
                table[row, i] = 0.0
            for i in active(self.encoder.recall(rows[picks[row]])):
                table[row, i] += 1.0


class RealInputs(streaming.Standardised, BatchInputs):
    """Real features, as deviations from their mean so far. Until one is noticed they pass unchanged."""

    binary: Final[Bools]  # type: ignore[misc]  # these are never standardised

    @kernel
    @outlined
    def gather(self, rows: Array, picks: Ints, table: Array) -> None:
        for i in range(len(self.mean)):
            mean, factor, limit = 0.0, 1.0, math.inf
            if self.squares[i] > 0.0 and not self.binary[i]:
                mean, factor, limit = (
                    self.mean[i],
                    math.sqrt(self.count / self.squares[i]),
                    streaming.FURTHEST,
                )
            elif self.count > 0.0:
                limit = 1.0  # a coordinate that has never varied stays: it may be a module's only bias
            for row in range(len(picks)):
                score = (rows[np.uint64(picks[row]), i] - mean) * factor
                score = limit if score > limit else score
                table[row, i] = -limit if score < -limit else score


class PixelInputs(BatchInputs):
    """Pixels from 0 to 1. One scale serves all, as a convolution treats every place alike."""

    brightest: Final[float]

    @kernel
    def gather(self, rows: Array, picks: Ints, table: Array) -> None:
        scale = np.float32(1.0 / self.brightest)
        for row in range(len(picks)):
            pixels, inputs = rows[picks[row]], table[row]
            for i in range(len(pixels)):
                inputs[i] = scale * pixels[i]


class Bytes(Unchanged):
    """An image, which is kept in an eighth of the memory that other features take."""

    def rows(self, count: int) -> Array:
        return zeros("The images' memory", count, self.size, dtype=np.uint8)

    @kernel
    def keep(self, x: Any, row: Array) -> None:
        """A kernel, since an agent with a torch module calls it from Python."""
        for i in range(len(x)):
            row[i] = x[i]


class ByteReader:
    """Reads a Box of uint8 without making floats of it."""

    def __init__(self, box: Vector) -> None:
        self.box = box

    def blank(self) -> Array:
        return np.zeros(self.box.size, np.uint8)

    def encode(self, value: Any, name: str = "observation") -> Array:
        if type(value) is np.ndarray and value.dtype == np.uint8 and value.shape == self.box.space.shape:
            return value.ravel()
        return _as_bytes(name, self.box.encode(value, name))

    def encode_many(self, values: Any, name: str = "observations", unused: Bools | None = None) -> Array:
        array = checks.numeric(name, values, None)
        if array.dtype == np.uint8 and array.shape[1:] == self.box.space.shape:
            return array.reshape(len(array), self.box.size)
        table = self.box.encode_many(array, name, unused)
        return _as_bytes(name, table if unused is None else np.where(unused[:, None], 0.0, table))


def _as_bytes(name: str, numbers: Floats) -> Array:
    whole = (numbers >= 0) & (numbers <= 255) & (numbers == np.floor(numbers))
    checks.require(name, numbers, whole, "whole numbers from 0 to 255, as its space is of uint8")
    return numbers.astype(np.uint8)


class Categories(Dense):
    """A vector, with each coordinate that names a category spread out as a one-hot vector."""

    counts: Final[Ints]  # of each coordinate's categories, or 0 for a number
    low: Final[Floats]

    def fill(self, observation: Floats, x: Floats) -> None:
        start = 0
        for i in range(len(self.counts)):
            x[start] = observation[i]
            for category in range(self.counts[i]):
                x[start + category] = observation[i] == self.low[i] + category
            start += max(self.counts[i], 1)


def _categories(space: Any) -> list[int]:
    """For each coordinate, how many categories it has, or 0 if it is to be read as a number."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        children = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return [count for child in children for count in _categories(child)]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        return [count if count <= MOST_CATEGORIES else 0 for count in counts]
    return [0] * math.prod(space.shape)


class Observer(NamedTuple):
    """All that stands between an observation and a network."""

    reader: Reader
    inputs: BatchInputs
    shape: tuple[int, ...]
    """In which a torch module gets one row of inputs."""

    def row(self, observation: Any) -> Array:
        """One observation, checked, as a table of features with a single row."""
        return self.inputs.kept(np.array([self.reader.encode(observation)]))

    def rows(self, observations: Any) -> Array:
        """Many observations, checked, as rows of features."""
        return self.inputs.kept(self.reader.encode_many(observations))

    def table(self, rows: int) -> Array:
        """Room for `gather` to write in."""
        return zeros("The network's input", rows, self.inputs.encoder.size, dtype=np.float32)

    def most_rows(self, wanted: int) -> int:
        """`wanted`, or fewer if a table of so many rows would be large."""
        return max(1, min(wanted, _TABLE_ENTRIES // self.inputs.encoder.size))

    def outputs(self, network: BatchNetwork, rows: Array) -> Floats:
        """A network's outputs for any number of rows of features. Python only."""
        table, outputs = self.table(min(len(rows), network.rows)), np.empty((len(rows), network.outputs))
        for start in range(0, len(rows), network.rows):
            picks = np.arange(start, min(start + network.rows, len(rows)))
            self.inputs.gather(rows, picks, table)
            outputs[start : start + len(picks)] = network.predict(table[: len(picks)])
        return outputs

    def outputs_at(self, network: BatchNetwork, observations: Array) -> Floats:
        """`outputs` for observations that have been read, whose features need not all fit in memory."""
        outputs, rows = np.empty((len(observations), network.outputs)), self.most_rows(len(observations))
        for start in range(0, len(outputs), rows):
            features = self.inputs.kept(observations[start : start + rows])
            outputs[start : start + rows] = self.outputs(network, features)
        return outputs


def observer(problem: Problem, features: Any, convolved: bool = False) -> Observer:
    """`features` is the option. `convolved` says that the default convolutional network will read it."""
    reader, encoder = encoding = _encoding(problem, features)
    shape = streaming.input_shape(features, problem, encoder)
    if isinstance(encoder, Categories) or math.prod(shape) != encoder.size:
        shape = (encoder.size,)
    if convolved:
        return Observer(reader, PixelInputs(encoder, max(problem.observations.space.high.max(), 1)), shape)
    if encoder.sparse:
        return Observer(reader, BatchInputs(encoder), shape)
    mean, squares = zeros("The network's input", encoder.size), np.zeros(encoder.size)
    binary = _one_hot_features(encoding)
    return Observer(reader, RealInputs(encoder=encoder, mean=mean, squares=squares, binary=binary), shape)


def one_hot_states(problem: Problem, features: Any) -> int:
    """How many states there are if each is an input of its own, and otherwise 0."""
    states, space = problem.observations, problem.observations.space
    if features is not None or not isinstance(states, Finite) or isinstance(space, spaces.Box):
        return 0
    return states.size if isinstance(space, spaces.Discrete) or states.size <= MOST_CATEGORIES else 0


def _encoding(problem: Problem, features: Any) -> Encoding:
    """A state of a small finite space is one-hot. Any other observation is read coordinate by coordinate."""
    states, space = problem.observations, problem.observations.space
    if features is not None or not isinstance(states, Finite | Vector) or one_hot_states(problem, features):
        return streaming.encoding(features, problem)
    if isinstance(states, Vector) and isinstance(space, spaces.Box) and space.dtype == np.uint8:
        return Encoding(ByteReader(states), Bytes(states.size))
    counts = np.array(_categories(space), np.int64)
    if not counts.any():
        return Features().on_vectors(problem, Unchanged(len(counts)))
    return Features().on_vectors(problem, Categories(np.maximum(counts, 1).sum(), counts, states.low.copy()))


def _one_hot_features(encoding: Encoding) -> Bools:
    encoder = getattr(encoding.encoder, "inner", encoding.encoder)  # a finite space's is wrapped
    if not isinstance(encoder, Categories):
        return np.zeros(encoder.size, bool)
    return np.repeat(encoder.counts > 0, np.maximum(encoder.counts, 1))
