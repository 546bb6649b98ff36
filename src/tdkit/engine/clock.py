"""Time as compiled code knows it, and numbers that follow a schedule."""

import math
from typing import Any, Final

from tdkit.core import checks
from tdkit.core.compiler import Part, rarely
from tdkit.schedules import Exponential, Schedule


class Clock(Part):
    steps: int = 0
    episodes: int = 0


class Timed(Part):
    """A constant or a schedule. One type serves both, so changing it needs no recompiling."""

    clock: Clock
    start: Final[float]
    end: Final[float]
    length: Final[int] = 0
    slope: Final[float] = 0.0
    by_episodes: Final[bool] = False
    geometric: Final[bool] = False
    origin: int = 0  # a schedule runs from when it was set

    def now(self) -> float:
        if not rarely(self.length > 0):
            return self.end
        elapsed = (self.clock.episodes if self.by_episodes else self.clock.steps) - self.origin
        if elapsed >= self.length:
            return self.end
        change = self.slope * elapsed
        return self.start * math.exp(change) if self.geometric else self.start + change


def timed(name: str, setting: Any, clock: Clock, high: float = math.inf, above: bool = False) -> Timed:
    """A number or a schedule, checked to stay from 0 (or `above` it) to `high`."""
    if not isinstance(setting, Schedule):
        value = checks.number(name, setting, 0, high, above=above)
        return Timed(clock, value, value)
    start, end = (checks.number(name, value, 0, high, above=above) for value in (setting.start, setting.end))
    length, by_episodes = int(setting.steps or setting.episodes or 0), setting.steps is None
    geometric = isinstance(setting, Exponential)
    slope = (math.log(end / start) if geometric else end - start) / length
    origin = clock.episodes if by_episodes else clock.steps
    return Timed(
        clock,
        start,
        end,
        length=length,
        slope=slope,
        by_episodes=by_episodes,
        geometric=geometric,
        origin=origin,
    )
