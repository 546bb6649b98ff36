"""Features of which exactly one is on: a table, or a table of groups."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Floats, Ints
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Vector
from tdkit.features.base import Encoding, Features
from tdkit.features.encoders import Single
from tdkit.features.tiles import TileCoder, Tiles


@dataclass(frozen=True)
class OneHot(Features):
    """A table: one feature for each state, in row-major order."""

    def bind(self, problem: Problem) -> Encoding:
        states = self.finite(problem)
        return Encoding(states, Single(states.size))


class Grouped(Single):
    """Turns on the feature of the state's group."""

    groups: Final[Ints]

    def encode(self, observation: int, row: Array) -> Any:
        return self.groups[np.uint64(observation)]


class Binned(Single):
    """Turns on the feature of the grid cell in which a vector lies."""

    grid: Final[TileCoder]

    def encode(self, observation: Floats, row: Array) -> Any:
        return self.grid.encode(observation, row)[0]


@dataclass(frozen=True)
class Aggregate(Features):
    """States share a weight within their group.

    `groups` is a count of equal runs of states, or each state's group. For a Box it is the count of bins
    on each coordinate.
    """

    groups: Any

    def bind(self, problem: Problem) -> Encoding:
        if isinstance(problem.observations, Vector):
            grid = Tiles(tilings=1, tiles=self.groups).coder(problem)
            return Encoding(problem.observations, Binned(grid.size, grid))
        states = self.finite(problem)
        if np.ndim(self.groups) == 0:
            count = checks.integer("groups", self.groups, 1, states.size)
            return Encoding(states, Grouped(count, np.arange(states.size) * count // states.size))
        groups = checks.shaped("groups", checks.finite("groups", self.groups), (states.size,))
        good = (groups >= 0) & (groups < 2**31) & (groups == np.floor(groups))
        checks.require("groups", groups, good, "whole numbers from 0")
        return Encoding(states, Grouped(int(groups.max()) + 1, groups.astype(np.int64)))
