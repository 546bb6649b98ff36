"""Nexting: many predictions about a live stream, at several horizons."""

import copy
import math
from collections.abc import Callable
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Self

import numpy as np
from gymnasium.spaces import Box

from tdkit.core import checks
from tdkit.core.arrays import Array, Floats, check_fits, zeros
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.errors import DivergenceError
from tdkit.core.options import count, fraction, option
from tdkit.core.progress import Progress, spans
from tdkit.engine.agent import LARGEST_ERROR
from tdkit.engine.clock import Clock, timed
from tdkit.engine.step_sizes import ByScale, Scheduled, StepSize
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import UNBOUNDED, Spaces, Vector
from tdkit.features import Active, Identity
from tdkit.features.choice import choose
from tdkit.features.encoders import Encoder
from tdkit.learners.kit import MOST_ALPHA
from tdkit.learners.saving import Saveable
from tdkit.methods.nexting.sensors import Sensors
from tdkit.methods.nexting.shared_trace import SharedTrace

_DEVIATIONS = 3  # the range that features cover, of readings that are standardised
_FOREVER = 1e300  # steps until alpha="auto" has halved: a live stream keeps changing


class Horizon(Part):
    """TD(λ) for every signal at one discount."""

    encoder: Final[Encoder]
    weights: SharedTrace
    step_size: StepSize
    clock: Clock
    levels: Sensors  # the signals' means, which are left out of what is learned if `centered`
    previous: Floats  # the predictions from the last row
    row: Scratch
    values: Scratch
    errors: Scratch
    place: Final[int]
    gamma: Final[float]
    lam: Final[float]
    centered: Final[bool]
    alpha: float = 0.0  # for the last row

    @kernel
    def run(self, observations: Array, signals: Floats, predictions: Floats) -> bool:
        """False if it diverged."""
        weights, values, errors, mean = self.weights, self.values, self.errors, self.levels.mean
        decay, total = self.gamma * self.lam, 0.0
        for t in range(len(signals)):
            x = self.encoder.encode(observations[t], self.row)
            weights.predict(x, values)
            for k in range(len(values) * self.centered):
                self.levels.take(k, signals[t, k])
            for k in range(len(values)):
                error = signals[t, k] - mean[k] + self.gamma * values[k] - self.previous[k]
                errors[k] = 0.0 if math.isnan(signals[t, k]) else error  # a missing signal is as predicted
            weights.apply(self.alpha, errors)
            effect = self.alpha * weights.trace_at(x, 0)  # of that update, on this row's predictions
            for k in range(len(values)):
                self.previous[k] = values[k] + effect * errors[k]
                predictions[t, k, self.place] = self.previous[k] + mean[k] / (1.0 - self.gamma)
                total += abs(errors[k])
            self.alpha = self.step_size.whole(weights, x, 0, decay, 1.0)  # type: ignore[arg-type]
            weights.mark(x, decay)
            self.clock.steps += 1
        return total < LARGEST_ERROR


def _step_size(alpha: Any, clock: Clock, encoder: Encoder) -> StepSize:
    if not isinstance(alpha, str):
        return Scheduled(timed("alpha", alpha, clock, MOST_ALPHA))
    checks.choice("alpha", alpha, ["auto"])
    return ByScale(reach=0.0, clock=clock, patience=_FOREVER, dense=not encoder.sparse)


def _discounts(name: str, value: Any) -> tuple[float, ...]:
    gammas = np.atleast_1d(checks.finite(name, value))
    if gammas.ndim != 1 or not 0 < len(gammas) <= 1000:
        raise ValueError(f"{name} must be a list of 1 to 1,000 discounts, not {checks.show.repr(value)}")
    checks.require(
        name, gammas, (gammas >= 0) & (gammas < 1), "at least 0 and below 1, as a stream never ends"
    )
    return tuple(gammas.tolist())


class Nexting(Saveable):
    """Predicts the discounted future sum of K signals at G horizons (Modayil, White and Sutton 2014).

    Row t's prediction is of Σ γⁱ signal(t + 1 + i), and uses nothing later than row t. Each is learned by
    TD(λ), and those of one horizon share a trace. `observations` is a Gymnasium space: a Box for sensors.
    A missing reading, NaN, repeats the sensor's last; a missing signal teaches nothing.

    `normalize` uses running statistics. By default it is on for a Box, unless the features have a range, or
    are `Identity()` with a given `alpha`.

    >>> wave = np.sin(np.arange(20_000)[:, None] / 10 + [0, 1])
    >>> nexting = td.Nexting(gymnasium.spaces.Box(-np.inf, np.inf, (2,)), signals=2, gammas=[0, 0.9])
    >>> predictions = nexting.run(wave, wave)
    >>> bool(abs(predictions[-101:-1, :, 0] - wave[-100:]).max() < 0.05)  # γ = 0 predicts the next row
    True
    """

    if TYPE_CHECKING:
        observations: Any = field(kw_only=False)

    signals: int = option(default=1, help="How many signals there are.", check=count)
    gammas: Any = option(default=(0.9,), help="The discount of each horizon, below 1.", check=_discounts)
    lam: float = option(default=0.9, help="λ: how far back credit reaches, from 0 to 1.", check=fraction)
    alpha: Any = option(
        default="auto", help="A number, a schedule, or 'auto', which does not decay.", changeable=True
    )
    features: Any = option(
        default=None, help="By default a table or, for a Box, the readings and a constant."
    )
    normalize: bool | None = option(
        default=None,
        help="Standardise readings and centre signals. By default, on a Box if no range or alpha is given.",
        check=checks.flag,
    )

    def __init__(self, observations: Any, **options: Any) -> None:
        super().__init__(options)
        self.problem = Problem(observations if isinstance(observations, Spaces) else Spaces(observations))
        space, features = self.problem.observations, self.features
        self._sensors: Sensors | None = None
        self._constant = False  # is a constant feature added to the readings?
        cleaned = self.problem  # what the features are given, once the sensors have passed the readings on
        normalize = False
        if isinstance(space, Vector) and not isinstance(features, Active):
            normalize = self._needs_normalizing(space) if self.normalize is None else self.normalize
            self._sensors = Sensors.fresh(space.size, normalize)
            self._constant = features is None or (normalize and isinstance(features, Identity))
            if features is None:
                features = Identity()
            if normalize or self._constant:
                size = space.size + 1 if self._constant else space.size
                cleaned = Problem(Spaces(Box(-_DEVIATIONS, _DEVIATIONS, (size,), np.float64)))
        elif self.normalize:
            raise ValueError(f"normalize=True is for a Box of readings, not {space.space}")
        self._options["normalize"] = normalize  # as decided now, whatever alpha later becomes
        self._reader, encoder = choose(features, cleaned).bind(cleaned)
        self._direct = self._reader is cleaned.observations
        check_fits("The table of weights", 8 * encoder.size * self.signals * len(self.gammas), "Use fewer.")
        self._horizons = [self._horizon(encoder, place, normalize) for place in range(len(self.gammas))]

    def _needs_normalizing(self, space: Vector) -> bool:
        """Yes, unless the user has given a range or a step size, and so knows the readings' scale."""
        if self.features is None:
            return True
        if isinstance(self.features, Identity):
            return bool(self.alpha == "auto")
        unbounded = np.abs([space.low, space.high]).max() > UNBOUNDED
        return getattr(self.features, "low", 0) is None and bool(unbounded)

    def _horizon(self, encoder: Encoder, place: int, centered: bool) -> Horizon:
        clock, signals = Clock(), self.signals
        return Horizon(
            encoder=encoder,
            step_size=_step_size(self.alpha, clock, encoder),
            weights=SharedTrace.zero(encoder.size, signals, encoder.sparse),
            clock=clock,
            levels=Sensors.fresh(signals, False),
            previous=np.zeros(signals),
            row=encoder.rows(1)[0],
            values=np.zeros(signals),
            errors=np.zeros(signals),
            place=place,
            gamma=self.gammas[place],
            lam=self.lam,
            centered=centered,
        )

    def __repr__(self) -> str:
        return self._described(str(self.problem.observations.space))

    def step(self, observation: Any, signals: Any) -> Floats:
        """Learn from one row, and return its predictions: `[signals, horizons]`."""
        values = checks.numeric("signals", signals)
        if values.ndim > 1 or values.size != self.signals:
            raise ValueError(f"signals must have shape ({self.signals},), not {values.shape}")
        values = _readings("signals", values.reshape(1, -1))
        predictions = np.empty((1, self.signals, len(self._horizons)))
        if self._sensors is None:
            self._feed(np.array([self._reader.encode(observation)]), values, predictions)
        else:
            self._feed(self._read([observation], "observation"), values, predictions)
        return predictions.reshape(predictions.shape[1:])

    def run(self, observations: Any, signals: Any) -> Floats:
        """`step` for each row: `[rows, signals, horizons]`."""
        values = checks.numeric("signals", signals)
        values = values[:, None] if values.ndim == 1 and self.signals == 1 else values
        values = _readings("signals", checks.shaped("signals", values, (len(observations), self.signals)))
        predictions = zeros("The table of predictions", len(values), self.signals, len(self._horizons))
        read = self._read(observations, "observations")
        with Progress("Predicting", len(values)) as bar:
            for rows in spans(len(values)):
                self._feed(read[rows], values[rows], predictions[rows])
                bar.update(rows.stop)
        return predictions

    @property
    def weights(self) -> Floats:
        """A copy: `[features, signals, horizons]`."""
        return np.stack([horizon.weights.read() for horizon in self._horizons], axis=-1)

    def _read(self, observations: Any, name: str) -> Array:
        space = self.problem.observations
        if self._sensors is None or not isinstance(space, Vector):
            return self._reader.encode_many(observations, name)
        return _readings(name, space.encode_many(observations, name, check=False))

    def _feed(self, read: Array, signals: Floats, predictions: Floats) -> None:
        if self._sensors is not None:
            readings, read = read, np.ones((len(read), read.shape[1] + self._constant))
            if self._direct:
                self._clean(readings, read)
            else:  # a function may refuse these readings, and then the sensors must not have seen them
                copy.deepcopy(self._sensors).clean(readings, read)
                read, unread = self._reader.encode_many(read), read
                self._clean(readings, unread)
        finite = [run(read, signals, predictions) for run in self._runs]
        if not all(finite):
            raise DivergenceError(
                f"Learning diverged by row {self._horizons[0].clock.steps:,}. Try a smaller alpha, or 'auto'."
            )

    @cached_property
    def _clean(self) -> Any:
        return Sensors.clean.bind(self._sensors, like=(np.zeros((0, 0)),) * 2)

    @cached_property
    def _runs(self) -> list[Callable[..., bool]]:
        like = np.array([self._reader.blank()]), np.zeros((0, 0)), np.zeros((0, 0, 0))
        return [Horizon.run.bind(horizon, like=like) for horizon in self._horizons]

    def _change(self, name: str, value: Any) -> None:
        self._horizons = [
            horizon.replace(step_size=_step_size(value, horizon.clock, horizon.encoder))
            for horizon in self._horizons
        ]
        self._options |= {"alpha": value}
        self._drop_cached()

    def _subject(self) -> dict[str, Any]:
        return {"problem": self.problem.recipe()}

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        return cls(
            Problem.from_recipe(subject["problem"]).observations.space if env is None else env, **options
        )

    def _steps_so_far(self) -> int:
        return self._horizons[0].clock.steps

    def _parts(self) -> list[Part]:
        return [*self._horizons] if self._sensors is None else [*self._horizons, self._sensors]

    def _state(self) -> dict[str, Any]:
        return {"parts": [get_state(part) for part in self._parts()]}

    def _resume(self, state: dict[str, Any], version: int) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            put_state(part, saved, version)


def _readings(name: str, values: Floats) -> Floats:
    checks.require(name, values, ~(np.abs(values) > 1e90), "finite, or NaN if missing")
    return values
