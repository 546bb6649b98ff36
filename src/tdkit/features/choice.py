"""What the `features` option means for a problem."""

import copy
from dataclasses import dataclass
from typing import Any

from tdkit.core import checks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector
from tdkit.features.base import Encoding, Features
from tdkit.features.encoders import Encoder
from tdkit.features.given import Function, Table
from tdkit.features.tabular import OneHot
from tdkit.features.tiles import Tiles

_MOST_TILED = 6  # coordinates, beyond which default tiles would hardly generalise
_TILINGS = 8
_REPLAYED_TILINGS = 16  # replay fits the features so closely that their resolution is what holds it back

_COARSE = {5: Tiles(tilings=32, tiles=4), 6: Tiles(tilings=32, tiles=3)}
"""By coordinates. Eight tiles a side would each be visited too seldom to learn from, so a tiling keeps to
about a thousand, and there are four tilings or more for each coordinate (Sutton and Barto 2018, 9.5.4)."""


@dataclass(frozen=True)
class Compiled(Features):
    """A user's own encoder."""

    encoder: Encoder

    def bind(self, problem: Problem) -> Encoding:
        checks.integer("The features' size", self.encoder.size, 1)
        return Encoding(self.numeric(problem), self.encoder)


def own_copy(name: str, features: Any) -> Any:
    """Checks the `features` option: copies it, so that later edits to the caller's arrays do no harm."""
    if isinstance(features, Features) and type(features) is not Table:  # a Table has made its own copy
        return copy.deepcopy(features)
    return features


def choose(features: Any, problem: Problem, replayed: bool = False) -> Features:
    """The `features` option as a `Features`. None gives the default, for steps `replayed` or not."""
    if features is None:
        return _default(problem, replayed)
    if isinstance(features, Features):
        return features
    if isinstance(features, Encoder):
        return Compiled(features)
    if callable(features) and not isinstance(features, type):
        return Function(features)
    raise TypeError(
        "features must be one of td.features, such as Tiles() or Table(matrix), or a function, "
        f"not {checks.show.repr(features)}"
    )


def _default(problem: Problem, replayed: bool) -> Features:
    space = problem.observations
    if isinstance(space, Finite):
        return OneHot()
    if isinstance(space, Vector) and space.size <= _MOST_TILED:
        return _COARSE.get(space.size, Tiles(_REPLAYED_TILINGS if replayed else _TILINGS))
    raise ValueError(
        f"{checks.show.repr(space.space)} has no default features: a Box has them up to {_MOST_TILED} "
        "coordinates. Pass features=td.features.Tiles(size=2**20), Identity() or a function, or "
        "network=(64, 64)."
    )
