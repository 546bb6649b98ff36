"""The method for unfinished sequences: predict rates by time ahead, and add them up to any horizon.

Time passes in ticks. For a row with features x, let q(k) be the chance of ending in the k-th tick ahead if it
gets that far, and m(k) what that tick pays: the reward, the outcome times its hazard, or the tick's length.
With a discount of ρ a tick, the chance of lasting and the value up to a horizon h are

    S(h) = Π_{k ≤ h} (1 - q(k))        V(h) = Σ_{k ≤ h} ρ^(k - 1) S(k - 1) m(k)

The whole future is the same sum without end. Two models estimate q and m, as counts over time at risk:

- `direct` regresses what was seen k ticks after each row on x and k. It moves clocks on, and trends fade.
- `fixed_horizon` is TD: it joins each row's own future to the prediction at a later row, so it sees further
  than any one sequence was watched.

The rates are (1 - w) times the first plus w times the second. With Δ = V_TD - V_direct on held-out rows, w is
where the mixture's TD(1) errors are uncorrelated with Δ, or 0 if that is within noise (`learning.py`).
"""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.predictor.curves.bands import FARTHEST, Bands, Forecast
from tdkit.predictor.curves.direct import DirectModel
from tdkit.predictor.curves.fixed_horizon import FixedHorizonModel
from tdkit.predictor.curves.product_limit import ProductLimit
from tdkit.predictor.data.clocks import FeatureClock
from tdkit.predictor.data.time_axis import FOR_EVER, TimeAxis
from tdkit.predictor.data.timeline import HORIZON, WAITED, inputs_of

BLOCK = 2048
"""Rows at a time, so that their rates stay in the cache."""


@dataclass(frozen=True)
class Curves:
    """A fitted model. Its inputs `x` are as `timeline.inputs_of` gives them, and horizons are in ticks."""

    axis: TimeAxis
    bands: Bands
    retention: float
    clocks: list[FeatureClock]
    ends_on_row: bool
    has_deadline: bool
    open_ends_lasted: bool
    """Whether most open sequences were seen to last the step after their last row."""
    direct: DirectModel | None = None
    bootstrapped: FixedHorizonModel | None = None
    share: float = 0.0
    """w: the share of the rates that is TD's."""
    at_deadline: DirectModel | None = None
    """The rates in the last tick before a row's deadline, at which sequences may be ended by force."""
    product_limit: ProductLimit | None = None
    """In place of all the above, where there are no features."""
    origin: float | None = None
    """With no features: the time at which every sequence began, if they share one. It tells a row's age."""

    def describe(self) -> str:
        """Which models it is made of."""
        if self.product_limit:
            return "Kaplan-Meier"
        if not self.bootstrapped:
            return "survival regression"
        return "fixed-horizon TD" if self.share == 1 else "fixed-horizon TD and survival regression"

    def lasting(self, x: Floats, horizons: Floats) -> Floats:
        """[rows, horizons]: the last output of `at`, for less work."""
        if self.product_limit or self.at_deadline:
            return np.asarray(self.at(x, horizons)[-1])
        return Forecast(self.bands, self.rates(x), self.retention).lasting(horizons)

    def rates(self, x: Floats) -> Floats:
        """The two models' rates, mixed, as [1 + outputs, rows, bands]."""
        parts = ((self.direct, 1 - self.share), (self.bootstrapped, self.share))
        rates: Floats = np.sum([share * model.rates(x) for model, share in parts if model and share], axis=0)
        if self.retention == 1 and self.bands.edges[-1] == FOR_EVER:  # or else the sum may have no end
            rates[0, :, -1] = np.maximum(rates[0, :, -1], 1 / (FARTHEST * self.bands.reach))
        return rates

    def at(self, x: Floats, horizons: Floats) -> Floats:
        """[outputs + 1, rows, horizons]: the value of each output, and then the discounted chance of lasting.

        `horizons` is [horizons] or [rows, horizons].
        """
        blocks = []
        for start in range(0, max(x.shape[1], 1), BLOCK):
            rows = slice(start, start + BLOCK)
            gained, lasting = self._at(x[:, rows], horizons if horizons.ndim == 1 else horizons[rows])
            blocks.append(np.concatenate([gained, lasting[None]]))
        return np.concatenate(blocks, axis=1)

    def _at(self, x: Floats, horizons: Floats) -> tuple[Floats, Floats]:
        if self.product_limit:
            rates = self.product_limit.rates
            gained, lasting = self.product_limit.curves(x[WAITED], horizons)
        elif self.at_deadline:
            rates = self.rates(x)
            gained, lasting = self._up_to_deadline(x, horizons, rates, self.at_deadline.rates(x))
        else:
            rates = self.rates(x)
            forecast = Forecast(self.bands, rates, self.retention)
            gained, lasting = forecast.gained(horizons), forecast.lasting(horizons)
        if len(rates) == 1:  # with no outputs, the target is the time itself
            gained *= self.axis.tick
        return gained, lasting

    def _up_to_deadline(
        self, x: Floats, horizons: Floats, rates: Floats, last_rates: Floats
    ) -> tuple[Floats, Floats]:
        """As `_at`, where the last tick before each row's deadline has rates of its own."""
        deadline, forecast = x[HORIZON, :, None], Forecast(self.bands, rates, self.retention)
        ordinary = np.minimum(horizons, np.maximum(deadline - 1, 0))
        gained, lasting = forecast.gained(ordinary), forecast.lasting(ordinary)
        final = np.take_along_axis(last_rates, self.bands.holding(deadline)[None], axis=2)
        hazard, gains = final[0], final[1:] if len(final) > 1 else 1.0
        in_last_tick = lasting * (np.minimum(horizons, deadline) - ordinary)
        return gained + in_last_tick * gains, lasting - in_last_tick * (1 - self.retention * (1 - hazard))

    def within_horizon(self, x: Floats) -> Floats:
        """[outputs, rows]: the prediction, up to each row's own horizon."""
        return self.at(x, x[HORIZON, :, None])[:-1, :, 0]

    def open_end_values(self, features: Floats) -> Floats:
        """[outputs, rows]: the whole future of open sequences, from their last rows' encoded features."""
        values = self.at(inputs_of(features, 0, FOR_EVER), np.array([1.0, FOR_EVER]))
        first_tick, whole, lasting = values[:-1, :, 0], values[:-1, :, 1], values[-1, :, 0]
        if not self.open_ends_lasted:
            return whole
        # They are known to have lasted the first tick, so the rest is no longer subject to that chance.
        return np.asarray(first_tick + (whole - first_tick) * self.retention / np.maximum(lasting, 1e-6))
