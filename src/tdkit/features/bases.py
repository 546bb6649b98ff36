"""Smooth bases over the observation scaled to [0, 1] (Sutton and Barto 2018, section 9.5)."""

import math
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits
from tdkit.core.compiler import Scratch, kernel, vectorised
from tdkit.envs.problem import Problem
from tdkit.features.base import Encoding, Features
from tdkit.features.encoders import Dense

NEGLIGIBLE_EXPONENT = -40.0
"""A bump this far away counts as 0: it is below rounding, and exp is slow."""


class Scaled(Dense):
    """Base of the encoders that read each coordinate as a share of its range."""

    low: Final[Floats]
    span: Final[Floats]

    def scaled(self, observation: Floats, axis: int) -> float:
        """One coordinate, clipped to [0, 1]."""
        place: float = (observation[axis] - self.low[axis]) / self.span[axis]
        return min(max(place, 0.0), 1.0)


class Powers(Scaled):
    """The real part of Π bᵢ^cᵢ for every c in {0..order}^d, at one complex multiplication each."""

    order: Final[int]
    on_circle: Final[bool]  # b = exp(iπs) gives cos(π c·s); otherwise b = s
    imaginary: Scratch

    @kernel
    def fill(self, observation: Floats, x: Floats) -> None:
        y = self.imaginary
        x[0], y[0], block = 1.0, 0.0, 1
        for axis in range(len(self.low) - 1, -1, -1):
            s = self.scaled(observation, axis)
            a, b = (math.cos(math.pi * s), math.sin(math.pi * s)) if self.on_circle else (s, 0.0)
            for start in range(0, block * self.order, block):
                x_from, y_from, x_to, y_to = x[start:], y[start:], x[start + block :], y[start + block :]
                for i in range(block):
                    x_to[i], y_to[i] = a * x_from[i] - b * y_from[i], a * y_from[i] + b * x_from[i]
            block *= self.order + 1

    def unit(self) -> Floats:
        return np.eye(1, self.size).ravel()


def _grid_size(name: str, points: int, axes: int) -> int:
    size: int = points**axes
    check_fits(f"A {name} basis of {points}^{axes} features", 64 * size, "Lower it, or use hashed Tiles.")
    return size


@dataclass(frozen=True)
class Polynomial(Features):
    """Every product Π sᵢ^cᵢ with each cᵢ from 0 to `order`: (order + 1)^d features, row-major in c."""

    order: int = 3
    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        checks.integer("order", self.order)

    def bind(self, problem: Problem) -> Encoding:
        low, high = self.ranges(problem, self.low, self.high)
        size = _grid_size(type(self).__name__, int(self.order) + 1, len(low))
        powers = Powers(
            size=size,
            low=low,
            span=high - low,
            order=self.order,
            on_circle=isinstance(self, Fourier),
            imaginary=np.zeros(size),
        )
        return self.on_vectors(problem, powers)


@dataclass(frozen=True)
class Fourier(Polynomial):
    """cos(π c·s) with each cᵢ from 0 to `order`: (order + 1)^d features (Konidaris et al. 2011)."""


class Bumps(Scaled):
    """The encoder of `RBF`."""

    centers: Final[Floats]  # [coordinate, feature], scaled
    sharpness: Final[float]

    @kernel
    @vectorised
    def fill(self, observation: Floats, x: Floats) -> None:
        x[:] = 0.0
        for axis in range(len(self.low)):
            s, centers = self.scaled(observation, axis), self.centers[axis]
            for i in range(len(x)):
                x[i] -= self.sharpness * (s - centers[i]) * (s - centers[i])
        for i in range(len(x)):
            x[i] = math.exp(x[i]) if x[i] > NEGLIGIBLE_EXPONENT else 0.0


@dataclass(frozen=True)
class RBF(Features):
    """Gaussian bumps exp(-‖s - c‖² / 2 width²).

    `centers` is a count for each coordinate, spread evenly, or an array of observations. `width` is a share
    of the range, by default the spacing of the centres.
    """

    centers: Any = 8
    width: float | None = None
    low: Any = None
    high: Any = None

    def bind(self, problem: Problem) -> Encoding:
        low, high = self.ranges(problem, self.low, self.high)
        if np.ndim(self.centers) == 0:
            count = checks.integer("centers", self.centers, 2)
            _grid_size("radial", count, len(low))
            centers = np.indices([count] * len(low)).reshape(len(low), -1) / (count - 1)
        else:
            given = checks.finite("centers", self.centers)
            if given.size == 0 or given.size != len(given) * len(low):
                raise ValueError(f"centers must have shape [count, {len(low)}], not {list(given.shape)}")
            centers = np.ascontiguousarray(((given.reshape(-1, len(low)) - low) / (high - low)).T)
        size = centers.shape[1]
        spacing = 1 / max(size ** (1 / len(low)) - 1, 1)
        width = spacing if self.width is None else checks.number("width", self.width, 0, above=True)
        bumps = Bumps(size=size, low=low, span=high - low, centers=centers, sharpness=0.5 / width**2)
        return self.on_vectors(problem, bumps)
