"""Bands of time ahead, and the curves that follow from a rate in each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.timeline import FAINT, HORIZON, Timeline, geometric_sum

MOST_WATCHED = 40
"""Bands over the time that was watched. Up to this many steps of even rows have a band each."""
TAIL_GROWTH = 0.2
"""Beyond what was watched, rates change slowly, so each band is this much wider than the one before."""
FARTHEST = 30
"""Times the longest watch. One last band takes all that lies beyond."""
QUICKEST, FINEST = 0.05, 1 / 2000
"""Uneven rows get bands that tell this share of the quickest endings apart, down to this share of a watch."""
CERTAIN = 1 - 1e-12
"""The highest hazard. It keeps logarithms finite."""


@dataclass(frozen=True)
class Bands:
    """Band b holds the ticks after `edges[b]`, up to and including `edges[b + 1]`."""

    edges: Floats
    watched: int
    """How many of them any row was watched into."""

    @classmethod
    def of(cls, timeline: Timeline) -> "Bands":
        """Narrow bands over what was watched, and ever wider ones from there to the horizon."""
        horizon = max(np.ceil(timeline.x[HORIZON].max()), 1.0)
        faded = np.ceil(np.log(FAINT) / np.log(timeline.retention)) if timeline.retention < 1 else np.inf
        reach = min(max(float(timeline.watched.max()), 1.0), horizon, faded)
        edges = _watched_edges(timeline, reach)
        watched = len(edges) - 1
        while timeline.axis.even and edges[-1] < min(MOST_WATCHED, horizon, faded):
            edges.append(edges[-1] + 1)  # a season needs its steps kept apart
        end = min(FARTHEST * reach, horizon, faded)
        while edges[-1] < end:
            edges.append(_next_edge(edges[-1], end, narrowest=1.0, growth=TAIL_GROWTH))
        if edges[-1] < horizon:
            edges.append(horizon)
        return cls(np.array(edges), watched)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @property
    def reach(self) -> float:
        """The most ticks that any row was watched for."""
        return float(self.edges[self.watched])

    def holding(self, ticks: Any) -> Ints:
        """The band that each tick is in."""
        return np.asarray(np.clip(np.searchsorted(self.edges, ticks) - 1, 0, len(self) - 1))


def _watched_edges(timeline: Timeline, reach: float) -> list[float]:
    """At most `MOST_WATCHED` bands up to `reach`, which widen no faster than they must."""
    narrowest = 1.0
    if not timeline.axis.even:  # fine enough for the quickest endings, which may be in minutes
        lasted = timeline.watched[timeline.watched > 0]
        quick = np.quantile(lasted, QUICKEST) / 2 if len(lasted) else 1.0
        narrowest = max(np.floor(np.clip(quick, FINEST * reach, reach / MOST_WATCHED)), 1.0)
    growth = 0.0
    while True:
        edges = [0.0]
        while edges[-1] < reach and len(edges) <= MOST_WATCHED:
            edges.append(_next_edge(edges[-1], reach, narrowest, growth))
        if edges[-1] == reach:
            return edges
        growth += 0.01


def _next_edge(edge: float, end: float, narrowest: float, growth: float) -> float:
    return float(min(edge + max(narrowest, np.floor(growth * edge)), end))


@dataclass(frozen=True)
class Forecast:
    """The future of some rows. Horizons are in ticks: [horizons] for all rows, or [rows, horizons].

    A tick that a horizon cuts through counts in proportion.
    """

    bands: Bands
    rates: Floats
    """[1 + outputs, rows, bands], per tick at risk: the hazard of ending, and then what each output gains."""
    retention: float

    @cached_property
    def _log_staying(self) -> Floats:
        """The logarithm of the discounted chance of lasting one more tick."""
        return np.asarray(np.log1p(-np.minimum(self.rates[0], CERTAIN)) + np.log(self.retention))

    @cached_property
    def _reaching(self) -> Floats:
        """The discounted chance of reaching each band."""
        return np.exp(_sums_before(self._log_staying * self.bands.widths))

    @cached_property
    def _at_risk(self) -> Floats:
        """The discounted ticks that a row is expected to spend in each band."""
        return self._reaching * geometric_sum(self._log_staying, self.bands.widths)

    def lasting(self, horizons: Floats) -> Floats:
        """[rows, horizons]: the discounted chance of still going."""
        band = self.bands.holding(horizons)
        part, whole = np.modf(horizons - self.bands.edges[band])
        log_staying = _pick(self._log_staying, band)
        staying = np.exp(log_staying * whole)
        if part.any():
            staying *= 1 + part * np.expm1(log_staying)
        return np.asarray(_pick(self._reaching, band) * staying)

    def gained(self, horizons: Floats) -> Floats:
        """[outputs, rows, horizons]: the discounted sum of each output or, with none, of the ticks."""
        band = self.bands.holding(horizons)
        part, whole = np.modf(horizons - self.bands.edges[band])
        log_staying = _pick(self._log_staying, band)
        ticks = geometric_sum(log_staying, whole)
        if part.any():
            ticks += part * np.exp(log_staying * whole)
        partial = _pick(self._reaching, band) * ticks
        gains = self.rates[1:] if len(self.rates) > 1 else np.ones_like(self.rates)
        return np.array(
            [_pick(_sums_before(self._at_risk * g), band) + partial * _pick(g, band) for g in gains]
        )


def _sums_before(values: Floats) -> Floats:
    out = np.zeros_like(values)
    np.cumsum(values[:, :-1], axis=1, out=out[:, 1:])
    return out


def _pick(values: Floats, band: Ints) -> Floats:
    return values.take(band, axis=1) if band.ndim == 1 else np.take_along_axis(values, band, axis=1)
