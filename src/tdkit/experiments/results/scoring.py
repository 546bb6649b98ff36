"""From a run's episodes to its score and its learning curve."""

from typing import NamedTuple, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.experiments.results.runs import Budget, Runs

SCORES = ("return", "length", "error")
RATE = "reward per step"


class Block(NamedTuple):
    """Some runs of one setting. The score is NaN for a run that diverged, failed or finished no episode."""

    setting: int
    seeds: Ints
    scores: Floats
    diverged: Bools
    steps: Ints
    episodes: Ints
    curves: Floats
    error: str | None = None
    """Why these runs failed."""

    def select(self, rows: Array | slice) -> "Block":
        return Block._make([self.setting, *(column[rows] for column in self[1:-1]), self.error])


class Scoring(NamedTuple):
    measure: str
    unit: str
    """"episodes" or "steps"."""
    total: int
    width: int
    """Of each of a curve's points, in that unit."""

    @classmethod
    def of(cls, measure: str, budget: Budget, points: int) -> Self:
        total = budget.episodes or budget.steps or 0
        return cls(measure, "episodes" if budget.episodes else "steps", total, -(-total // points))

    @property
    def points(self) -> int:
        return -(-self.total // self.width)

    @property
    def positions(self) -> Ints:
        """The last episode, or step, of each point."""
        return np.minimum(np.arange(1, self.points + 1) * self.width, self.total)

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return 1 if self.measure in ("return", RATE) else -1

    @property
    def label(self) -> str:
        return {"length": "steps per episode", "error": "RMS error"}.get(self.measure, self.measure)

    def block(self, setting: int, seeds: Ints, runs: Runs, endless: bool) -> Block:
        by_name = {"error": runs.errors, "length": runs.lengths}
        values = np.ascontiguousarray(by_name.get(self.measure, runs.returns), np.float64)
        counts = np.diff(runs.ends, prepend=0)
        starts, curves = runs.ends - counts, np.empty((len(seeds), self.points))
        with np.errstate(all="ignore"):
            # With a zero in front of each run, the sums round exactly as those of `history.returns.mean()`.
            sums = np.add.reduceat(np.insert(values, starts, 0.0), starts + np.arange(len(starts)))
            scores = sums / (runs.steps if self.measure == RATE else counts)
        diverged = runs.diverged | ((counts > 0) & ~np.isfinite(scores))
        scores[diverged] = np.nan
        values = values / runs.lengths if self.measure == RATE else values
        _draw_curves(values, runs.lengths, runs.ends, self.unit == "steps", self.width, curves)
        curves[np.isnan(scores)] = np.nan
        return Block(setting, seeds, scores, diverged, runs.steps, counts * ~diverged * (not endless), curves)

    def failure(self, setting: int, seed: int, error: Exception) -> Block:
        none, curve = np.zeros(1, np.int64), np.full((1, self.points), np.nan)
        reason = f"{type(error).__name__}: {error}"[:1000]
        return Block(setting, np.array([seed]), curve[:, 0], none > 0, none, none, curve, reason)


@kernel
def _draw_curves(
    values: Floats, lengths: Ints, ends: Ints, by_steps: bool, width: int, curves: Floats
) -> None:
    """A point is the mean of the episodes that end in it or, if none does, the episode that is under way.

    Leaving such points out would favour runs with short episodes. After the last, the curve stays level.
    """
    first = 0
    for run in range(len(ends)):
        row, reached, latest = first, 0, 0.0
        for point in range(curves.shape[1]):
            total, count = 0.0, 0
            while row < ends[run] and reached + (lengths[row] if by_steps else 1) <= (point + 1) * width:
                reached += lengths[row] if by_steps else 1
                total, count, row = total + values[row], count + 1, row + 1
            if count > 0:
                latest = total / count if count > 1 else total
            elif row < ends[run]:
                latest = values[row]
            curves[run, point] = latest
        first = ends[run]
