"""From an observation to what a network is fed."""

import math
from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Floats, zeros
from tdkit.core.compiler import Part, kernel
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.features.base import Encoding
from tdkit.features.choice import choose
from tdkit.features.encoders import Encoder, active
from tdkit.features.given import Identity

_MOST_STATES = 2**20
FURTHEST = 10.0  # standard deviations: a coordinate that has barely varied yet must not swamp the rest


def encoding(features: Any, problem: Problem) -> Encoding:
    """By default a state of a finite space is one-hot, and any other observation is taken as it is."""
    space = problem.observations
    if features is None and isinstance(space, Finite) and space.size > _MOST_STATES:
        raise ValueError(
            f"A network takes up to {_MOST_STATES:,} states as one-hot vectors, and {space.space} has "
            f"{space.size:,}. Pass features=td.features.Identity() to feed it the coordinates."
        )
    plain = features is None and not isinstance(space, Finite)
    return choose(Identity() if plain else features, problem).bind(problem)


def input_shape(features: Any, problem: Problem, encoder: Encoder) -> tuple[int, ...]:
    """A module gets a Box in its own shape, so that it can convolve an image."""
    shape = problem.observations.space.shape
    return tuple(shape) if features is None and shape and not encoder.sparse else (encoder.size,)


class Inputs(Part):
    """Binary features, which are on a good scale already."""

    encoder: Final[Encoder]

    @kernel
    def fill(self, x: Any, inputs: Floats) -> None:
        inputs[:] = 0.0
        for i in active(x):
            inputs[i] += 1.0

    def notice(self, x: Any) -> None:
        """Add `x` to the statistics."""

    def kept(self, observations: Array) -> Array:
        """The features of observations that a reader has read, in rows. Python only, like `table`."""
        rows = self.encoder.rows(len(observations))
        self.keep_all(observations, rows)
        return rows

    def table(self, rows: Array) -> Floats:
        table = zeros("The network's input", len(rows), self.encoder.size)
        self.fill_all(rows, table)
        return table

    def keep(self, observation: Any, row: Array) -> None:
        self.encoder.keep(self.encoder.encode(observation, row), row)

    @kernel
    def keep_all(self, observations: Array, rows: Array) -> None:
        for i in range(len(rows)):
            self.keep(observations[i], rows[i])

    @kernel
    def fill_all(self, rows: Array, table: Floats) -> None:
        for i in range(len(rows)):
            self.fill(self.encoder.recall(rows[i]), table[i])

    @kernel
    def notice_all(self, rows: Array) -> None:
        for i in range(len(rows)):
            self.notice(self.encoder.recall(rows[i]))


class Standardised(Inputs):
    """Real features, as deviations from their mean so far. Until one is noticed they pass unchanged."""

    mean: Floats
    squares: Floats  # of the deviations, summed as Welford does
    count: float = 0.0

    @kernel
    def fill(self, x: Floats, inputs: Floats) -> None:
        count, mean, squares = self.count, self.mean, self.squares
        for i in range(len(inputs)):
            inputs[i] = x[i]
        if count > 0.0:
            for i in range(len(inputs)):
                # A coordinate that has never varied stays as it is: it may be a module's only bias.
                if squares[i] > 0.0:
                    score = (x[i] - mean[i]) * math.sqrt(count / squares[i])
                    inputs[i] = min(max(score, -FURTHEST), FURTHEST)
                else:
                    inputs[i] = min(max(x[i], -1.0), 1.0)

    @kernel
    def notice(self, x: Floats) -> None:
        self.count += 1.0
        share, mean, squares = 1.0 / self.count, self.mean, self.squares
        for i in range(len(mean)):
            deviation = x[i] - mean[i]
            mean[i] += share * deviation
            squares[i] += deviation * (x[i] - mean[i])

    def consistent(self) -> bool:
        return self.count >= 0 and bool(np.all(self.squares >= 0))


def inputs_for(encoder: Encoder) -> Inputs:
    if encoder.sparse:
        return Inputs(encoder)
    return Standardised(encoder, zeros("The network's input", encoder.size), np.zeros(encoder.size))
