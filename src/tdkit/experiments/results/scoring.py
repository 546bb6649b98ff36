"""From a run's episodes to its score and its learning curve."""

from typing import NamedTuple, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.experiments.results.runs import Budget, Runs

SCORES = ("return", "greedy", "length", "error")
RATE, GREEDY_RATE = "reward per step", "greedy reward per step"
ENDLESS = {"return": RATE, "greedy": GREEDY_RATE}
"""What each measure becomes in a task that never ends."""
_LONGEST_ERROR = 1000  # characters that are kept of a failed run's message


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
        """Some of these runs."""
        columns = ("seeds", "scores", "diverged", "steps", "episodes", "curves")
        return self._replace(**{name: getattr(self, name)[rows] for name in columns})


class Scoring(NamedTuple):
    """What a run is scored by, and how its `total` episodes or steps are divided among a curve's points."""

    measure: str
    unit: str
    """"episodes" or "steps"."""
    total: int
    width: int
    """How many of that unit each point of a curve covers."""

    @classmethod
    def of(cls, measure: str, budget: Budget, points: int) -> Self:
        """The scoring for runs of this length, with curves of at most `points` points."""
        total = budget.episodes or budget.steps or 0
        return cls(measure, "episodes" if budget.episodes else "steps", total, -(-total // points))

    @property
    def points(self) -> int:
        """The number of points in a curve."""
        return -(-self.total // self.width)

    @property
    def positions(self) -> Ints:
        """The last episode, or step, of each point."""
        return np.minimum(np.arange(1, self.points + 1) * self.width, self.total)

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return -1 if self.measure in ("length", "error") else 1

    @property
    def label(self) -> str:
        """The measure, as an axis names it."""
        labels = {"greedy": "greedy return", "length": "steps per episode", "error": "RMS error"}
        return labels.get(self.measure, self.measure)

    @property
    def greedy(self) -> bool:
        """Is a run scored by the policy that it ends with? Its curve still shows the episodes on the way."""
        return self.measure in ("greedy", GREEDY_RATE)

    @property
    def curve_label(self) -> str:
        """What the curves show, as an axis names it."""
        return f"{self.label.removeprefix('greedy ')} while exploring" if self.greedy else self.label

    def block(self, setting: int, seeds: Ints, runs: Runs, endless: bool) -> Block:
        """Score finished runs. `endless` says that their "episodes" are stretches of a task with no end."""
        by_name = {"error": runs.errors, "length": runs.lengths}
        values = np.ascontiguousarray(by_name.get(self.measure, runs.returns), np.float64)
        counts = np.diff(runs.ends, prepend=0)
        starts, curves = runs.ends - counts, np.empty((len(seeds), self.points))
        with np.errstate(all="ignore"):
            # With a zero in front of each run, the sums round exactly as those of `history.returns.mean()`.
            sums = np.add.reduceat(np.insert(values, starts, 0.0), starts + np.arange(len(starts)))
            scores = sums / (runs.steps if self.measure == RATE else counts)
        if runs.greedy is not None:
            scores = np.where(counts > 0, runs.greedy, np.nan)
        diverged = runs.diverged | ((counts > 0) & ~np.isfinite(scores))
        scores[diverged] = np.nan
        values = values / runs.lengths if self.measure in (RATE, GREEDY_RATE) else values
        _draw_curves(values, runs.lengths, runs.ends, self.unit == "steps", self.width, curves)
        curves[np.isnan(scores)] = np.nan
        episodes = np.where(diverged | endless, 0, counts)
        return Block(setting, seeds, scores, diverged, runs.steps, episodes, curves)

    def failure(self, setting: int, seed: int, error: Exception) -> Block:
        """The record of one run that raised an error."""
        return Block(
            setting,
            seeds=np.array([seed]),
            scores=np.full(1, np.nan),
            diverged=np.zeros(1, bool),
            steps=np.zeros(1, np.int64),
            episodes=np.zeros(1, np.int64),
            curves=np.full((1, self.points), np.nan),
            error=f"{type(error).__name__}: {error}"[:_LONGEST_ERROR],
        )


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
