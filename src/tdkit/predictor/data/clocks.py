"""Clocks: features whose future is known, such as an age, a countdown or the month of the year."""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.preprocessing import Category, RowEncoder

REGULAR = 0.98
"""The share of steps on which a clock must keep time. Real tables have a few slips."""
MOST_READINGS = 64
"""Of a clock, that are told apart. It covers the weeks of a year."""
MOST_CLOCKS = 4
FEWEST_STEPS = 20
"""With fewer, any feature can look like a clock."""


@dataclass(frozen=True)
class FeatureClock:
    """Its reading is `dial @ x`. It either moves at a steady speed, or goes round a cycle."""

    dial: Floats
    readings: Floats
    """In rising order. A row takes the nearest."""
    speed: float = 0.0
    """Per tick. It is 0 for a cycle."""
    following: Ints | None = None
    """For a cycle: the index of the reading that comes a tick after each."""

    def read(self, x: Floats) -> Floats:
        used = np.flatnonzero(self.dial)
        return np.asarray(self.dial[used] @ x[used])

    def levels(self, x: Floats) -> Ints:
        """The index of each row's reading."""
        return np.searchsorted((self.readings[1:] + self.readings[:-1]) / 2, self.read(x))


def find_clocks(encoder: RowEncoder, x: Floats, gaps: Ints, going: Bools, even: bool) -> list[FeatureClock]:
    """`going` marks the rows that have a next row, `gaps` ticks later."""
    rows = np.flatnonzero(going & (gaps > 0))
    if len(rows) < FEWEST_STEPS:
        return []
    clocks: list[FeatureClock] = []
    start = 1
    for part in encoder.parts:
        dial = np.zeros(len(x))
        if isinstance(part, Category):
            dial[start : start + part.width] = np.arange(part.width)
        else:
            dial[start] = 1
        start += part.width
        values = FeatureClock(dial, np.empty(0)).read(x)
        clock = None if isinstance(part, Category) else _steady(dial, values, rows, gaps, even)
        if clock is None and even:
            clock = _cycle(dial, values, rows[gaps[rows] == 1])
        if clock is not None:
            clocks.append(clock)
    return clocks


def distinct(clocks: list[FeatureClock], x: Floats) -> list[FeatureClock]:
    """The first few, without those that repeat another, as a countdown repeats an age."""
    kept: list[FeatureClock] = []
    for clock in clocks:
        if all(abs(np.corrcoef(clock.read(x), other.read(x))[0, 1]) < 1 - 1e-6 for other in kept):
            kept.append(clock)
    return kept[:MOST_CLOCKS]


def _steady(dial: Floats, values: Floats, rows: Ints, gaps: Ints, even: bool) -> FeatureClock | None:
    moves = values[rows + 1] - values[rows]
    speed = float(moves.sum() / gaps[rows].sum())
    if speed == 0:
        return None
    # An age in whole days is a clock beside times in seconds, so each step may be off by a little.
    slips = np.abs(moves / speed - gaps[rows])
    allowed = 0.15 if even else 0.1 * gaps[rows].mean()
    if (slips <= allowed).mean() < REGULAR:
        return None
    count = min(round(np.ptp(values) / abs(speed)) + 1, MOST_READINGS)
    forwards = values * np.sign(speed)
    return FeatureClock(dial * np.sign(speed), np.linspace(forwards.min(), forwards.max(), count), abs(speed))


def _cycle(dial: Floats, values: Floats, rows: Ints) -> FeatureClock | None:
    if len(np.unique(values[:1000])) > MOST_READINGS:
        return None
    readings, levels = np.unique(values, return_inverse=True)
    count = len(readings)
    if count > MOST_READINGS:
        return None
    moves = np.bincount(levels[rows] * count + levels[rows + 1], minlength=count**2).reshape(count, count)
    following = moves.argmax(axis=1)
    goes_round = (following != np.arange(count)).all() and len(set(following)) == count
    if goes_round and moves.max(axis=1).sum() >= REGULAR * len(rows):
        return FeatureClock(dial, readings, following=following)
    return None
