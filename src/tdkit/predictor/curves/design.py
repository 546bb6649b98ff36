"""The terms of the direct model. Its score for row i in band b is

    η[i, b] = Σ_r fade_r(b) w_r · φ(x_i) + Σ_clocks g(what the clock will read in band b)

where φ gives each feature a line and a few bends, and the fades let a feature's effect wear off. The time
ahead is itself a clock, which reads 0 at every row. Each g is a sum of exponentials, whose time constants are
shorter than what was watched, so that beyond it a trend carries on and then levels off.
"""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.curves.bands import Bands
from tdkit.predictor.data.clocks import FeatureClock
from tdkit.predictor.data.timeline import HORIZON, WAITED

BENDS = (0.15, 0.4, 0.65, 0.9)
"""The quantiles at which a feature's line may bend."""
SKEWED = 1.0
"""A feature with more skewness than this is an amount, and is taken by its logarithm."""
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
        varying = [row for row in range(len(x) + HORIZON) if np.ptp(x[row]) > 0]
        lines, bends = [], []
        for row in varying:
            values, low, high = x[row], every_row[row].min(), every_row[row].max()
            distinct = len(np.unique(values[:5000]))
            skewness = np.mean((values - values.mean()) ** 3) / values.std() ** 3
            skewed = (distinct > 2 and skewness > SKEWED) or row == len(x) + WAITED
            shift = (values.mean() - low) / 10 if skewed else 0.0
            if skewed:
                values = np.log(values - low + shift)
            lines.append((row, low, high, shift, np.log(shift) if skewed else low))
            knots = np.unique(np.quantile(values, BENDS, method="lower"))
            bends += [(*lines[-1][:-1], knot) for knot in knots if values.min() < knot < values.max()]
        terms = lines + bends if 4 * (len(lines) + len(bends)) <= MOST_TERMS else lines
        sources, low, high, shifts, knots = np.array(terms).reshape(-1, 5).T
        count = len(terms)
        plain = cls(sources.astype(np.int64), low, high, shifts, knots, np.zeros(count), np.ones(count))
        values = plain(x)
        return cls(
            plain.sources, low, high, shifts, knots, values @ weights / weights.sum(), values.std(axis=1)
        )

    def __call__(self, x: Floats) -> Floats:
        """[terms, rows]"""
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

        The lines do, but for a clock's, and so do each feature's bends. The fading ones have groups apart.
        """
        is_line = np.arange(len(self.sources)) < len(np.unique(self.sources))
        own = np.where(is_line & ~self.are_clocks(clocks), 0, 1 + self.sources)
        return np.asarray(2 * own + (np.arange(fades) > 0)[:, None])


def fades_of(bands: Bands, terms: int) -> Floats:
    """[fades, bands]: the shapes that a feature's effect can have over time. The first is constant."""
    shapes = [np.ones(len(bands))]
    starts = np.minimum(bands.edges[:-1], bands.edges[bands.watched - 1])
    if 4 * terms <= MOST_TERMS and bands.watched > 1:
        scales = np.geomspace(0.7 * bands.edges[1], max(bands.reach / 3, bands.edges[1]), 3)
        shapes += [np.exp(-starts / scale) for scale in scales]
    return np.array(shapes)


def ahead_terms(bands: Bands, attrition: bool) -> list[Floats]:
    """The groups of terms for the time ahead, each [1, bands, terms]: the free ones, a trend and any spikes.

    The free ones are a constant and, with `attrition`, a power law, which unlike the trend never levels off.
    """
    starts = bands.edges[:-1]
    free = [np.ones(len(bands))]
    if attrition and bands.watched > 1:
        free.append(np.log1p(starts / (ATTRITION * bands.reach)))
    count = max(int(np.log2(SLOWEST * bands.reach / bands.edges[1])) + 2, 1)
    trend = np.exp(-starts[:, None] / (SLOWEST * bands.reach * 0.5 ** np.arange(count)))
    spikes = np.eye(len(bands), bands.watched)
    if attrition:
        return [np.column_stack(free)[None], spikes[None]]
    return [np.column_stack(free)[None], trend[None], spikes[None]]


def clock_terms(clock: FeatureClock, bands: Bands, attrition: bool) -> list[Floats]:
    """A clock's groups of terms, each [readings, bands, terms], for a row that has that reading now."""
    count, shares = len(clock.readings), (np.arange(SAMPLES) + 0.5) / SAMPLES
    ticks = bands.edges[:-1, None] + np.floor(bands.widths[:, None] * shares)
    if clock.following is not None:
        orbit = [np.arange(count)]
        while len(orbit) < count:
            orbit.append(clock.following[orbit[-1]])
        seasons = np.eye(count)[np.array(orbit).T[:, (ticks % count).astype(np.int64)]].mean(axis=2)
        seasons[:, bands.widths > SAMPLES] = 1 / count
        return [seasons]
    # 0 is the first reading that was seen, and 1 the last.
    along = (clock.readings[:, None, None] + clock.speed * ticks - clock.readings[0]) / np.ptp(clock.readings)
    trend = np.exp(-along[..., None] / (SLOWEST * 0.5 ** np.arange(TRENDS))).mean(axis=2)
    nearest = np.minimum(np.round(along * (count - 1)), count).astype(np.int64)
    if attrition:  # the power law is its trend, so the spikes may hold one, and must not snap back
        return [np.eye(count)[np.minimum(nearest, max(count - 2, 0))].mean(axis=2)]
    return [trend, np.eye(count + 1, count)[nearest].mean(axis=2)]
