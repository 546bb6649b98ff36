"""With no features, the curves are those of Kaplan and Meier (1958) and of Aalen and Johansen (1978)."""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.curves.bands import Bands, Forecast
from tdkit.predictor.data.timeline import Timeline

LATE = 0.5
"""Beyond the longest watch, the hazards are those of this last share of it."""


@dataclass(frozen=True)
class ProductLimit:
    """One curve, with a band for each tick at which something ended. A row joins it at its age."""

    bands: Bands
    rates: Floats
    """[1 + outputs, bands]"""

    @classmethod
    def of(cls, timeline: Timeline, rows: Ints) -> "ProductLimit":
        """From what followed these rows."""
        watched, ends = timeline.watched[rows], timeline.ends[rows]
        reach = max(watched.max(), 1)
        edges = np.unique(np.concatenate([[0, reach], watched[ends] - 1, watched[ends]]))
        bands = Bands(np.append(edges, reach + 2.0**53), len(edges) - 1)
        gains = np.vstack([ends, ends * timeline.amounts[:, rows]])
        counts = np.array([np.bincount(bands.holding(watched), gain, len(bands)) for gain in gains])
        at_risk = len(rows) - np.searchsorted(np.sort(watched), bands.edges[1:])
        rates = counts / np.maximum(at_risk, 1)
        late = np.floor((1 - LATE) * reach)
        if not (ends & (watched > late)).any():
            late = 0
        rates[:, -1] = gains @ (watched > late) / max(np.maximum(watched - late, 0).sum(), 1)
        return cls(bands, rates)

    def curves(self, waited: Floats, horizons: Floats) -> tuple[Floats, Floats]:
        """As `Forecast.gained` and `Forecast.lasting`, for rows that have lasted `waited` ticks already."""
        forecast = Forecast(self.bands, self.rates[:, None], 1.0)
        certain = np.flatnonzero(self.rates[0] == 1)
        start = np.minimum(waited, self.bands.edges[certain[0]] if len(certain) else self.bands.reach)
        stop = start[:, None] + horizons
        alive = forecast.lasting(start).T
        gained = (
            forecast.gained(stop.ravel()).reshape(-1, *stop.shape) - forecast.gained(start)[:, 0, :, None]
        )
        return gained / alive, forecast.lasting(stop.ravel()).reshape(stop.shape) / alive
