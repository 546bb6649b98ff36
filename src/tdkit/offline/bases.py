"""From observations to the matrix that least squares works on: the user's features, or bumps on the log."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from tdkit.core.arrays import Array, Floats, Ints, check_fits
from tdkit.core.compiler import kernel
from tdkit.core.progress import spans
from tdkit.envs.problem import Problem
from tdkit.features.choice import choose
from tdkit.features.encoders import Encoder
from tdkit.features.given import Identity, Unchanged
from tdkit.offline.episodes import readable

Matrix = Any
"""[rows, features]: an array, or a SciPy sparse array."""

_FEWEST_BUMPS, _MOST_BUMPS = 8, 128
"""Twice the most take four times as long, and did no better on the classic control problems."""
_ROWS_A_WEIGHT = 10
"""A short log gets fewer bumps, so that each action's weights rest on this many rows apiece."""
_WIDE, _NARROW = 3.0, 0.5
"""Widths, in distances between neighbouring centres: to bridge the gaps in a log, or to keep states apart."""
_SAMPLE = 4000
"""Rows among which the centres are chosen."""
_MOST_WEIGHTS = 12_000
"""Features times actions. Solving for more would take minutes and gigabytes."""


@kernel
def _encode(encoder: Encoder, observations: Array, scratch: Array, rows: Array) -> None:
    for row in range(len(rows)):
        encoder.keep(encoder.encode(observations[row], scratch), rows[row])


class LogInputs:
    """Applies the `features` option to a log's observations. Without it, they are their own coordinates."""

    def __init__(self, features: Any, problem: Problem) -> None:
        self.space = readable(problem)[0]
        self.reader, self.encoder = choose(Identity() if features is None else features, problem).bind(
            problem
        )

    def __call__(self, observations: Array) -> Matrix:
        encoder = self.encoder
        if self.reader is not self.space:
            observations = self.reader.encode_many([self.space.decode(row) for row in observations])
        if type(encoder) is Unchanged:
            return observations
        rows = encoder.rows(len(observations))
        rows.fill(-1)  # which ends a short list of active features
        for span in spans(len(rows)):
            _encode(encoder, observations[span], encoder.rows(1)[0], rows[span])
        if not encoder.sparse:
            return rows
        on = rows >= 0
        return sparse.csr_array((np.ones(on.sum()), (on.nonzero()[0], rows[on])), (len(rows), encoder.size))


@dataclass(frozen=True)
class ScaledBasis:
    """The features that a log turns on, each scaled to at most 1, and a constant."""

    kept: Ints
    scales: Floats

    @classmethod
    def fit(cls, x: Matrix, actions: int) -> Self:
        """For a log's inputs."""
        largest = abs(x).max(axis=0)
        largest = largest.toarray() if sparse.issparse(x) else largest
        kept = np.flatnonzero(largest)
        if len(kept) * actions > _MOST_WEIGHTS:
            raise ValueError(
                f"The log turns on {len(kept):,} features for each of {actions} actions, and least squares "
                f"takes up to {_MOST_WEIGHTS:,} weights. Use fewer features, or leave features out."
            )
        return cls(kept, 1 / largest[kept])

    def __call__(self, x: Matrix) -> Matrix:
        constant = np.ones((x.shape[0], 1))
        if sparse.issparse(x):
            return sparse.hstack([x[:, self.kept], constant], format="csr")  # these are 0 or 1 already
        return np.hstack([x[:, self.kept] * self.scales, constant])


@dataclass(frozen=True)
class BumpBasis:
    """Gaussian bumps on some of the log's own rows, and a constant. They need no bounds and no grid.

    They are mixed so that least squares on them is kernel regression, by Nyström's method.
    """

    mean: Floats
    scales: Floats
    centers: Floats
    mixing: Floats

    @classmethod
    def fit(cls, x: Floats, actions: int, random: np.random.Generator) -> Self:
        """For a log's inputs."""
        check_fits(f"A fit to {len(x):,} rows", 40 * _MOST_BUMPS * len(x), "Use part of the log.")
        mean, spread = x.mean(axis=0), x.std(axis=0)
        scales = 1 / np.where(np.ptp(x, axis=0) > 0, spread, np.inf)
        sample = (x[random.permutation(len(x))[:_SAMPLE]] - mean) * scales
        centers, width = np.unique(sample, axis=0), _NARROW
        if len(centers) > min(_MOST_BUMPS, len(sample) / 2):  # or else they recur, and are states of a table
            count = np.clip(len(x) // (actions * _ROWS_A_WEIGHT), _FEWEST_BUMPS, _MOST_BUMPS)
            centers, width = _spread_out(sample, count, random), _WIDE
        squares = _squared_distances(centers, centers)
        if len(centers) > 1:
            width *= np.sqrt(np.median(np.sort(squares, axis=1)[:, 1]))
        sizes, directions = np.linalg.eigh(np.exp(-0.5 * squares / width**2))
        useful = sizes > 1e-9
        return cls(mean, scales / width, centers / width, directions[:, useful] / np.sqrt(sizes[useful]))

    def __call__(self, x: Floats) -> Floats:
        squares = _squared_distances((x - self.mean) * self.scales, self.centers)
        return np.hstack([np.exp(-0.5 * squares) @ self.mixing, np.ones((len(x), 1))])


def _spread_out(sample: Floats, count: int, random: np.random.Generator) -> Floats:
    """Up to `count` distinct rows, each drawn far from those before it, as k-means++ does."""
    chosen, nearest = [0], ((sample - sample[0]) ** 2).sum(axis=1)
    while len(chosen) < count and nearest.any():
        chosen.append(random.choice(len(sample), p=nearest / nearest.sum()))
        nearest = np.minimum(nearest, ((sample - sample[chosen[-1]]) ** 2).sum(axis=1))
    return sample[chosen]


def _squared_distances(points: Floats, centers: Floats) -> Floats:
    return np.asarray((points**2).sum(axis=1)[:, None] - 2 * points @ centers.T + (centers**2).sum(axis=1))


def fit_basis(x: Matrix, actions: int, bumps: bool, random: np.random.Generator) -> ScaledBasis | BumpBasis:
    """Bumps on a log's inputs, or else the inputs themselves."""
    return BumpBasis.fit(x, actions, random) if bumps else ScaledBasis.fit(x, actions)


def dense(x: Matrix) -> Floats:
    """As an array."""
    return np.asarray(x.toarray() if sparse.issparse(x) else x)
