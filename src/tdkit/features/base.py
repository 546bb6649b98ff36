"""The description of a kind of features, and what it becomes for a given problem."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, zeros
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import UNBOUNDED, Finite, Opaque, Vector
from tdkit.features.encoders import Encoder, Unravelled


class Reader(Protocol):
    """Checks observations, and puts them in the form that an encoder takes."""

    def blank(self) -> Any:
        """Something of the type that `encode` gives, to stand for an observation that is never used."""

    def encode(self, value: Any, name: str = ...) -> Any:
        """One observation. `name` is what an error calls it."""

    def encode_many(self, values: Any, name: str = ..., unused: Bools | None = ...) -> Array:
        """A batch of observations. Those that are `unused` need not be valid."""


class Encoding(NamedTuple):
    """Features, bound to a problem: Python reads an observation, and compiled code encodes it."""

    reader: Reader
    encoder: Encoder

    def vector(self, read: Any) -> Floats:
        """All the features of an observation that the reader has read."""
        x = self.encoder.encode(read, self.encoder.rows(1)[0])
        if not self.encoder.sparse:
            return np.array(x)
        return np.bincount(np.atleast_1d(x), minlength=self.encoder.size).astype(float)


class Features:
    """Base of the classes in `td.features`: frozen dataclasses of plain values, which can be saved."""

    def bind(self, problem: Problem) -> Encoding:
        """These features for one problem. Refuses an observation space that they do not suit."""
        raise NotImplementedError

    def matrix(self, env: Any) -> Floats:
        """A row of features for each state of a finite problem."""
        problem = Problem(env)
        states, encoding = self.finite(problem), self.bind(problem)
        matrix = zeros("The feature matrix", states.size, encoding.encoder.size)
        for state in range(states.size):
            matrix[state] = encoding.vector(encoding.reader.encode(states.decode(state)))
        return matrix

    def finite(self, problem: Problem) -> Finite:
        """The problem's observations, which must be a finite space."""
        if not isinstance(problem.observations, Finite):
            raise ValueError(
                f"{type(self).__name__} features need a finite observation space, not "
                f"{problem.observations.space}. Try td.features.Tiles or Fourier."
            )
        return problem.observations

    def numeric(self, problem: Problem) -> Finite | Vector:
        """The problem's observations, which must be made of numbers."""
        if isinstance(problem.observations, Opaque):
            raise ValueError(
                f"{type(self).__name__} features cannot read {problem.observations.space}. "
                "Pass features=a function from an observation to a vector."
            )
        return problem.observations

    def ranges(self, problem: Problem, low: Any, high: Any) -> tuple[Floats, Floats]:
        """Each coordinate's range: as given, or as known for this environment, or as its space says."""
        space = self.numeric(problem)
        defaults = problem.ranges or (space.low, space.high)
        low, high = (
            np.array(default, float) if given is None else per_axis(name, given, len(space.low))
            for name, given, default in zip(("low", "high"), (low, high), defaults, strict=True)
        )
        unbounded = np.flatnonzero(np.maximum(abs(low), abs(high)) > UNBOUNDED)
        if len(unbounded):
            name = type(self).__name__
            raise ValueError(
                f"{name} features need a range, and coordinates {unbounded.tolist()} of the observation are "
                f"unbounded. Pass features=td.features.{name}(low=[...], high=[...]) for what matters."
            )
        checks.require("high", high, high >= low, "at least low")
        return low, np.where(high > low, high, low + 1)

    def on_vectors(self, problem: Problem, encoder: Encoder) -> Encoding:
        """Apply an encoder of vectors to this problem's observations."""
        space = self.numeric(problem)
        if isinstance(space, Finite):
            lengths = (space.high - space.low + 1).astype(np.int64)
            encoder = Unravelled(encoder.size, encoder, space.low.copy(), lengths, np.zeros(len(lengths)))
        return Encoding(space, encoder)


def per_axis(name: str, value: Any, axes: int) -> Floats:
    """A number for each coordinate, from one number or from that many."""
    array = checks.finite(name, value).ravel()
    if len(array) not in (1, axes):
        raise ValueError(
            f"{name} must be one number, or {axes}: one for each coordinate. It has {len(array)}."
        )
    return np.array(np.broadcast_to(array, axes))
