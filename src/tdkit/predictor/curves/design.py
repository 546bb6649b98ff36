"""The terms of the direct model. Its score for row i in band b is

    η[i, b] = Σ_r fade_r(b) w_r · φ(x_i) + Σ_clocks g(what the clock will read in band b)

where φ gives each feature a line and a few bends, and the fades let a feature's effect wear off. The time
ahead is itself a clock, which reads 0 at every row. Each g is a sum of exponentials, whose time constants are
shorter than what was watched, so that beyond it a trend carries on and then levels off.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.curves.bands import Bands
from tdkit.predictor.data.clocks import FeatureClock
from tdkit.predictor.data.timeline import HORIZON, WAITED

BENDS = (0.15, 0.4, 0.65, 0.9)
"""The quantiles at which a feature's line may bend."""
SKEWED = 1.0
"""A feature with more skewness than this is an amount, and is taken by its logarithm."""
LOG_SHIFT = 0.1
"""The share of an amount's mean that is added before its logarithm is taken, so that 0 has one."""
FADES = 4
"""Shapes of an effect over time: one that is constant, and three that wear off at different speeds."""
MOST_TERMS = 600
"""A Newton step takes time in their cube, so wide tables go without bends, and then without fades."""
SLOWEST = 0.5
"""The longest time constant of a trend, as a share of the time over which it was watched."""
TRENDS = 4
"""Exponentials in a trend. Each has half the time constant of the one before."""
ATTRITION = 2.0
"""The rate at which sequences fall silent for good halves over this many times what was watched."""
SAMPLES = 12
"""Ticks of a wide band that a clock's terms are averaged over."""


class _Term(NamedTuple):
    """One entry of each of an `Expansion`'s arrays."""

    source: int
    low: float
    high: float
    shift: float
    knot: float


def _terms_of(source: int, values: Floats, extent: Floats, *, is_wait: bool) -> tuple[_Term, list[_Term]]:
    """A feature's line and its bends. They reach as far as `extent` does."""
    low, high = extent.min(), extent.max()
    line = _Term(source, low, high, shift=0.0, knot=low)
    skewness = np.mean((values - values.mean()) ** 3) / values.std() ** 3
    is_flag = ((values == values.min()) | (values == values.max())).all()
    if is_wait or (skewness > SKEWED and not is_flag):
        shift = LOG_SHIFT * (values.mean() - low)
        line, values = line._replace(shift=shift, knot=np.log(shift)), np.log(values - low + shift)
    knots = np.unique(np.quantile(values, BENDS, method="lower"))
    return line, [line._replace(knot=knot) for knot in knots if values.min() < knot < values.max()]


@dataclass(frozen=True)
class Expansion:
    """φ: a line for each feature, and then the bends."""

    sources: Ints
    """The row of `x` that each term is made from."""
    low: Floats
    high: Floats
    shift: Floats
    """Where this is positive, the term uses the logarithm of the value less `low`, plus this."""
    knots: Floats
    """A term is flat below its knot."""
    mean: Floats
    scale: Floats

    @classmethod
    def of(cls, x: Floats, weights: Floats, every_row: Floats) -> "Expansion":
        """The terms are centred on the rows with much weight, so that a fade cannot stand in for a trend.

        They reach as far as `every_row` does, open ends included, and are flat beyond.
        """
        lines, bends = [], []
        for row, values in enumerate(x[:HORIZON]):
            if np.ptp(values) > 0:
                line, its_bends = _terms_of(row, values, every_row[row], is_wait=row == len(x) + WAITED)
                lines.append(line)
                bends += its_bends
        terms = lines + bends if FADES * len(lines + bends) <= MOST_TERMS else lines
        unscaled = cls(
            sources=np.array([term.source for term in terms], np.int64),
            low=np.array([term.low for term in terms]),
            high=np.array([term.high for term in terms]),
            shift=np.array([term.shift for term in terms]),
            knots=np.array([term.knot for term in terms]),
            mean=np.zeros(len(terms)),
            scale=np.ones(len(terms)),
        )
        values = unscaled(x)
        return replace(unscaled, mean=values @ weights / weights.sum(), scale=values.std(axis=1))

    def __call__(self, x: Floats) -> Floats:
        """The value of each term, as [terms, rows]."""
        out = np.empty((len(self.sources), x.shape[1]))
        for term, values in enumerate(out):
            np.clip(x[self.sources[term]], self.low[term], self.high[term], out=values)
            if self.shift[term] > 0:
                np.log(values + (self.shift[term] - self.low[term]), out=values)
            np.maximum(values, self.knots[term], out=values)
            values -= self.mean[term]
            values /= self.scale[term]
        return out

    def are_clocks(self, clocks: list[FeatureClock]) -> Bools:
        """Which terms are made from a clock's present reading."""
        return np.isin(self.sources, [row for clock in clocks for row in np.flatnonzero(clock.dial)])

    def groups(self, fades: int, clocks: list[FeatureClock]) -> Ints:
        """[fades, terms]: which weights share a penalty.

        All the lines share one, except a clock's. Each feature's bends share another. The weights of an
        effect that fades are grouped in the same way, but apart from those of a constant effect.
        """
        is_line = np.arange(len(self.sources)) < len(np.unique(self.sources))
        constant = 2 * np.where(is_line & ~self.are_clocks(clocks), 0, 1 + self.sources)
        groups = np.tile(constant, (fades, 1))
        groups[1:] += 1
        return groups


def fades_of(bands: Bands, terms: int) -> Floats:
    """[fades, bands]: the shapes that a feature's effect can have over time. The first is constant."""
    shapes = [np.ones(len(bands))]
    starts = np.minimum(bands.edges[:-1], bands.edges[bands.watched - 1])
    if FADES * terms <= MOST_TERMS and bands.watched > 1:
        # The quickest is mostly gone after the first band, and the slowest by the end of what was watched.
        quickest, slowest = 0.7 * bands.edges[1], max(bands.reach / 3, bands.edges[1])
        scales = np.geomspace(quickest, slowest, FADES - 1)
        shapes += [np.exp(-starts / scale) for scale in scales]
    return np.array(shapes)


def ahead_terms(bands: Bands, attrition: bool) -> list[Floats]:
    """The groups of terms for the time ahead, each [1, bands, terms]: the free ones, a trend and any spikes.

    The free ones have hardly any penalty. They are a constant and, with `attrition`, a power law, which takes
    the trend's place and never levels off. A spike is a term for one band alone.
    """
    starts = bands.edges[:-1]
    free = [np.ones(len(bands))]
    if attrition and bands.watched > 1:
        free.append(np.log1p(starts / (ATTRITION * bands.reach)))
    spikes = np.eye(len(bands), bands.watched)
    if attrition:
        return [np.column_stack(free)[None], spikes[None]]
    # The time constants halve until they are shorter than the first band.
    count = max(int(np.log2(SLOWEST * bands.reach / bands.edges[1])) + 2, 1)
    trend = np.exp(-starts[:, None] / (SLOWEST * bands.reach * 0.5 ** np.arange(count)))
    return [np.column_stack(free)[None], trend[None], spikes[None]]


def clock_terms(clock: FeatureClock, bands: Bands, attrition: bool) -> list[Floats]:
    """A clock's groups of terms, each [readings, bands, terms], for a row that has that reading now."""
    count, shares = len(clock.readings), (np.arange(SAMPLES) + 0.5) / SAMPLES
    ticks = bands.edges[:-1, None] + np.floor(bands.widths[:, None] * shares)
    if clock.following is not None:
        return [_seasons(clock.following, ticks, bands)]
    # 0 is the first reading that was seen, and 1 the last.
    along = (clock.readings[:, None, None] + clock.speed * ticks - clock.readings[0]) / np.ptp(clock.readings)
    trend = np.exp(-along[..., None] / (SLOWEST * 0.5 ** np.arange(TRENDS))).mean(axis=2)
    nearest = np.minimum(np.round(along * (count - 1)), count).astype(np.int64)
    if attrition:  # the power law is its trend, so the spikes may hold one, and must not snap back
        return [np.eye(count)[np.minimum(nearest, max(count - 2, 0))].mean(axis=2)]
    return [trend, np.eye(count + 1, count)[nearest].mean(axis=2)]


def _seasons(following: Ints, ticks: Floats, bands: Bands) -> Floats:
    """[readings now, bands, readings then]: the share of each band that a cycle spends at each reading."""
    count = len(following)
    readings_after = [np.arange(count)]
    while len(readings_after) < count:
        readings_after.append(following[readings_after[-1]])
    readings_then = np.column_stack(readings_after)[:, (ticks % count).astype(np.int64)]
    seasons = np.eye(count)[readings_then].mean(axis=2)
    seasons[:, bands.widths > SAMPLES] = 1 / count  # too wide to sample, so it has all seasons alike
    return np.asarray(seasons)
