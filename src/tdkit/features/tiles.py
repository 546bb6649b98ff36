"""Tile coding (Sutton and Barto 2018, section 9.5.4)."""

import math
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Floats, Ints, check_fits
from tdkit.core.compiler import kernel
from tdkit.envs.problem import Problem
from tdkit.features.base import Encoding, Features, per_axis
from tdkit.features.encoders import Encoder

_GOLDEN = 0x9E3779B97F4A7C15
MIXER = np.uint64(_GOLDEN)


class TileCoder(Encoder):
    """Finds the one tile of each tiling in which an observation lies."""

    sparse, unrolled = True, ("low",)
    low: Final[Floats]
    scale: Final[Floats]  # tiles per unit
    top: Final[Floats]  # where the upper edge is put, so that it falls in the last tile
    offsets: Final[Floats]  # [coordinate, tiling], in tiles
    strides: Final[Ints]
    firsts: Final[Ints]  # each tiling's first feature
    hashed: Final[bool]

    @kernel
    def locate(self, observation: Floats, row: Ints) -> None:
        """Write the active feature of each tiling into `row`."""
        for tiling in range(len(row)):
            row[tiling] = self.firsts[tiling]
        for axis in range(len(self.low)):
            place = (observation[axis] - self.low[axis]) * self.scale[axis]
            place = min(place, self.top[axis]) if place > 0 else 0.0  # NaN goes to 0 too
            offsets, stride = self.offsets[axis], self.strides[axis]
            for tiling in range(len(row)):
                row[tiling] += stride * int(place + offsets[tiling])
        if self.hashed:
            for tiling in range(len(row)):
                key = np.uint64(row[tiling])
                key = (key ^ (key >> np.uint64(32))) * MIXER
                row[tiling] = ((key >> np.uint64(32)) * np.uint64(self.size)) >> np.uint64(32)

    def encode(self, observation: Floats, row: Array) -> Any:
        self.locate(observation, row)
        return row

    def width(self) -> int:
        return len(self.firsts)

    def unit(self) -> float:
        return 1 / self.width()


@dataclass(frozen=True)
class Tiles(Features):
    """`tilings` overlapping grids, whose tiles are 1/`tiles` of each range, offset in the ratio 1:3:5...

    `tiles`, `low` and `high` are one number or one for each coordinate. Observations outside the range are
    clipped to it. With `size`, the tiles are hashed into that many features.
    """

    tilings: int = 8
    tiles: Any = 8
    low: Any = None
    high: Any = None
    size: int | None = None

    def __post_init__(self) -> None:
        checks.integer("tilings", self.tilings, 1, 4096)
        for count in np.ravel(self.tiles).tolist():
            checks.integer("tiles", count, 1, 2**31)
        if self.size is not None:
            checks.integer("size", self.size, 1, 2**32)

    def coder(self, problem: Problem) -> TileCoder:
        """The compiled tile coder for this problem's ranges."""
        low, high = self.ranges(problem, self.low, self.high)
        tilings, tiles = int(self.tilings), per_axis("tiles", self.tiles, len(low))
        spans = [int(count) + (tilings > 1) for count in tiles]  # an offset grid reaches into one more tile
        if self.size is None:
            size = tilings * math.prod(spans)
            check_fits(f"A tile coding of {len(low)} coordinates", 8 * size, "Hash it: Tiles(size=2**20).")
            strides = [math.prod(spans[axis:]) for axis in range(len(spans) + 1)]
        else:
            size, strides = int(self.size), [pow(_GOLDEN, axis + 1, 2**63) for axis in range(len(spans) + 1)]
        offsets = np.outer(2 * np.arange(len(low)) + 1, np.arange(tilings)) % tilings / tilings
        firsts = np.array([tiling * strides[0] % 2**63 for tiling in range(tilings)])
        return TileCoder(
            size=size,
            low=low,
            scale=tiles / (high - low),
            top=tiles - 0.5 / tilings,
            offsets=offsets,
            strides=np.array(strides[1:]),
            firsts=firsts,
            hashed=self.size is not None,
        )

    def bind(self, problem: Problem) -> Encoding:
        return self.on_vectors(problem, self.coder(problem))
