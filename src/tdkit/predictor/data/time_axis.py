"""Time as a whole number of ticks, so that evenly and unevenly spaced rows can share one method."""

import math
from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.task import SECONDS, Task

SLACK = 0.1
"""How far from a whole number of steps a gap between even rows may be. February is 8% short of a month."""
MOSTLY = 0.75
"""The share of the gaps that must be one step long. Even rows may skip some steps."""
DIGITS = 8
"""Of the longest time, that are kept when times are not whole numbers."""
FOR_EVER = 2.0**52
"""The ticks that stand for an infinite horizon."""


@dataclass(frozen=True)
class TimeAxis:
    """How a table's times become ticks."""

    tick: float
    """In the task's units of time: the step of even rows, or else the finest difference between times."""
    even: bool
    by_rows: bool = False
    """Whether a tick is a row, whatever its time. That serves where the question has no time in it."""

    @classmethod
    def of(cls, task: Task, gaps: Floats, times: Floats) -> "TimeAxis":
        """`gaps` lie between rows. `times` are all that must be told apart, from their sequences' starts."""
        step = task.period or even_step(task, gaps)
        if step:
            return cls(step, even=True)
        if not task.measures_time:
            return cls(1.0, even=True, by_rows=True)
        per_unit = SECONDS[task.time_unit] if task.time_kind == "date" else 1
        fine = times * per_unit
        if np.abs(fine - np.round(fine)).max() < 1e-4:
            return cls(max(int(np.gcd.reduce(np.round(fine).astype(np.int64))), 1) / per_unit, even=False)
        return cls(10.0 ** (math.ceil(math.log10(times.max())) - DIGITS), even=False)

    def ticks(self, times: Floats) -> Ints:
        """The whole ticks in these lengths of time."""
        return np.floor(times / self.tick + (SLACK if self.even else 1e-3)).astype(np.int64)

    def horizon(self, lengths: Floats | float) -> Floats:
        """These lengths of time in ticks, with their fractions."""
        return np.asarray(np.minimum(np.round(np.asarray(lengths) / self.tick, 6), FOR_EVER))


def even_step(task: Task, gaps: Floats) -> float | None:
    """The step between rows, if they are evenly spaced."""
    if not (gaps > 0).any():
        return None
    usual = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    single = np.abs(gaps / usual - 1) < 1.5 * SLACK
    # The mean suits times that wobble. Exact ones should not be moved by the odd change of the clocks.
    step = float(usual if np.mean(gaps[single] == usual) > MOSTLY else gaps[single].mean())
    if task.time_kind == "date" and np.ptp(gaps[single]) > SECONDS["hours"] / SECONDS[task.time_unit]:
        month = SECONDS["months"] / SECONDS[task.time_unit]
        if abs(step / month - max(round(step / month), 1)) < SLACK:  # calendar months differ in length
            step = month * round(step / month)
    steps = gaps / step
    if single.mean() >= MOSTLY and np.abs(steps - np.round(steps)).max() < SLACK:
        return step
    return None
