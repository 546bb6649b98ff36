"""Collects runs as they come: a few numbers for each run, and one summary curve for each setting."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints, check_fits
from tdkit.core.compiler import kernel
from tdkit.experiments.results.scoring import Block


@dataclass(eq=False)
class Totals:
    """What is kept of runs. The first five are [settings, seeds], the next two [settings, points]."""

    made: Bools
    scores: Floats
    diverged: Bools
    steps: Ints
    episodes: Ints
    means: Floats
    squares: Floats  # of the curves' differences from `means`
    errors: list[dict[int, str]]  # of the failed runs, by column

    def select(self, rows: list[int]) -> Self:
        """The totals of some of the settings."""
        arrays = {name: array[rows] for name, array in vars(self).items() if name != "errors"}
        return type(self)(**arrays, errors=[self.errors[row] for row in rows])


class Tally:
    """Fills in `Totals`. Curves are added in order of seed, so no sum depends on who finished first."""

    def __init__(self, settings: int, seeds: Ints, points: int) -> None:
        check_fits(f"{settings:,} curves of {points:,} points", 64 * settings * points, "Lower points=.")
        shape, self.seeds = (settings, len(seeds)), seeds
        self.totals = Totals(
            made=np.zeros(shape, bool),
            scores=np.full(shape, np.nan),
            diverged=np.zeros(shape, bool),
            steps=np.zeros(shape, np.int64),
            episodes=np.zeros(shape, np.int64),
            means=np.zeros((settings, points)),
            squares=np.zeros((settings, points)),
            errors=[{} for _ in range(settings)],
        )
        self._next = [0] * settings  # the column whose curve is to be added next
        self._counts = [0] * settings  # of the curves in each mean
        self._early: dict[tuple[int, int], Floats] = {}  # curves that await their turn, by row and column

    def missing(self, setting: int) -> Ints:
        """The seeds for which this setting has no run yet."""
        return self.seeds.compress(~self.totals.made[setting])

    def add(self, block: Block) -> None:
        """Record some runs. Those that were not asked for, or are here already, are passed over."""
        totals, row = self.totals, block.setting
        columns = self.seeds.searchsorted(block.seeds).clip(max=len(self.seeds) - 1)
        if not (new := (self.seeds[columns] == block.seeds) & ~totals.made[row, columns]).all():
            block, columns = block.select(new), columns[new]
        if not len(columns):
            return
        totals.made[row, columns] = True
        for name in ("scores", "diverged", "steps", "episodes"):
            getattr(totals, name)[row, columns] = getattr(block, name)
        if block.error:
            totals.errors[row] |= dict.fromkeys(columns.tolist(), block.error)
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(columns) != 1) + 1, len(columns)]):
            self._early[row, int(columns[start])] = block.curves[start:stop]
        while (row, self._next[row]) in self._early:
            self._take(row, self._next[row])

    def close(self) -> Totals:
        """The totals, once no more runs will come."""
        for row, column in sorted(self._early):  # they wait for runs that were never made
            self._take(row, column)
        self.totals.means[np.equal(self._counts, 0)] = np.nan
        return self.totals

    def _take(self, row: int, column: int) -> None:
        curves, totals = np.require(self._early.pop((row, column)), requirements=["C", "W", "A"]), self.totals
        self._counts[row] = _accumulate(curves, self._counts[row], totals.means[row], totals.squares[row])
        self._next[row] = column + len(curves)


@kernel
def _accumulate(curves: Floats, count: int, means: Floats, squares: Floats) -> int:
    """Add curves to running means and sums of squares, by Welford's method. Returns the new count."""
    for run in range(len(curves)):
        if not math.isnan(curves[run, 0]):
            count += 1
            share = 1.0 / count
            for point in range(len(means)):
                gap = curves[run, point] - means[point]
                means[point] += gap * share
                squares[point] += gap * (curves[run, point] - means[point])
    return count
