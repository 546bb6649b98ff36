"""What was seen to happen within a horizon, weighted to stand for the rows that were lost from view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.censoring import Watch
from tdkit.predictor.data.timeline import FAINT, HORIZON, WAITED, Timeline

WATCHED_ENOUGH = 0.2
"""A horizon can be checked if the average row has this chance of being watched for so long."""
LEAST_CHANCE = 0.1
"""A row with less is left out, whatever became of it. That bounds the weights."""


@dataclass(frozen=True)
class Evidence:
    """The rows of a timeline that a horizon can be checked on."""

    timeline: Timeline

    @cached_property
    def _watch(self) -> Watch:
        timeline = self.timeline
        return Watch.of((timeline.age + timeline.watched)[timeline.last], timeline.ends[timeline.last])

    @cached_property
    def rows(self) -> Ints:
        """The table's own rows, without those that only record an ending."""
        timeline = self.timeline
        own = np.diff(timeline.source, prepend=-1) != 0
        if timeline.origin is None:
            own &= timeline.x[WAITED] == 0
        return np.flatnonzero(own & ((timeline.watched > 0) | ~timeline.ends))

    def chances(self, rows: Ints, ticks: Floats | float) -> Floats:
        """Of being watched for this many ticks more."""
        age = self.timeline.age[rows]
        return self._watch.chance(age, age + np.ceil(ticks))

    def horizons(self, rows: Ints, longest: float) -> Floats:
        """Each row's own horizon, or `longest` if that is shorter."""
        return np.asarray(np.minimum(self.timeline.x[HORIZON, rows], longest))

    def checkable(self, longest: float) -> Ints:
        """The rows that had a fair chance of being watched to their horizon."""
        return self.rows[self.chances(self.rows, self.horizons(self.rows, longest)) >= LEAST_CHANCE]

    def weights(self, rows: Ints, horizons: Floats) -> Floats:
        """The inverse of the chance that each row's fate within its horizon was seen, or 0 if it was not."""
        watched = self.timeline.watched[rows]
        seen = self.timeline.ends[rows] | (watched >= horizons)
        return np.asarray(seen / np.maximum(self.chances(rows, np.minimum(watched, horizons)), FAINT))


def longest_checkable(timeline: Timeline) -> float:
    """In ticks. It is at most the horizon that was asked for."""
    evidence = Evidence(timeline)
    rows = evidence.rows[:: len(evidence.rows) // 20_000 + 1]

    def can_check(ticks: float) -> bool:
        return bool(evidence.chances(rows, evidence.horizons(rows, ticks)).mean() >= WATCHED_ENOUGH)

    if can_check(asked := timeline.effective_horizon):
        return asked
    low, high = 1, int(timeline.watched.max()) + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if can_check(middle) else (low, middle)
    if not timeline.axis.even:  # a round number is easier to read
        low = max(round(float(f"{low * timeline.axis.tick:.2g}") / timeline.axis.tick), 1)
    return min(float(low), asked)
