"""Folds, and the weights that make the rows whose return was seen stand for all the rows."""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps

NEGLIGIBLE = 0.05  # a return counts as realised once the weight of its unseen part is below this
FEWEST_UNITS = 5  # to hold any out
FEW_STREAMS = 20  # with fewer sequences than this, long ones are split by time
LONG_STREAM = 50  # rows
STRETCHES = 4  # of time, in a fold


@dataclass(frozen=True)
class Folds:
    count: int
    fold: Ints  # of each row
    unit: Ints  # of each row: its sequence or stretch of time. Units are taken to be independent.
    by: str

    @classmethod
    def of(cls, sequences: Sequences) -> "Folds":
        count, total = 5 if len(sequences) < 5000 else 3, len(sequences.starts)
        if sequences.task.bounded and total < FEW_STREAMS and len(sequences) >= LONG_STREAM * total:
            stretch = (
                sequences.positions * (STRETCHES * count) // np.repeat(sequences.lengths, sequences.lengths)
            )
            return cls(count, stretch // STRETCHES, stretch, "time")
        unit = np.cumsum(sequences.first) - 1
        count = min(count, total)
        return cls(count, unit % count, unit, "sequence")

    def suffice(self, telling: Bools) -> bool:
        """Whether there are enough units, and rows that tell something outside every fold."""
        return len(np.unique(self.unit)) >= FEWEST_UNITS and len(np.unique(self.fold[telling])) > 1

    def take(self, rows: Ints) -> "Folds":
        used, fold = np.unique(self.fold[rows], return_inverse=True)
        return Folds(len(used), fold, self.unit[rows], self.by)

    def separate(self, steps: Steps) -> Steps:
        """With no step from one fold into another."""
        return steps.cut(self.fold != np.roll(self.fold, -1))


@dataclass(frozen=True)
class Watch:
    """The chance that a sequence which is still going is still watched, by its age.

    Long sequences are cut more often than short ones, so the finished ones are a biased sample. Weighting by
    the inverse of this chance undoes that. It is Kaplan-Meier's estimate, with losses from view as events.
    """

    ages: Floats
    """At which sequences were lost from view."""
    chances: Floats
    """Before the first of them, and after each."""

    @classmethod
    def of(cls, ages: Array, ended: Bools) -> "Watch":
        """From the age at which each sequence was last seen, and whether it ended then."""
        lost_at, lost = np.unique(ages[~ended], return_counts=True)
        later = len(ages) - np.searchsorted(np.sort(ages), lost_at, side="right")
        return cls(lost_at, np.append(1.0, np.cumprod(later / (later + lost))))

    def chance(self, start: Array, stop: Array) -> Floats:
        """Of being watched up to the age `stop`, for one that was watched at `start`."""
        before, after = (self.chances[np.searchsorted(self.ages, ages)] for ages in (start, stop))
        return np.asarray(after / np.maximum(before, 1e-300))


def realised_returns(steps: Steps) -> tuple[Bools, Floats]:
    """The rows whose return was seen, and those returns, scaled up for the negligible part that was not."""
    rows = steps.unseen < NEGLIGIBLE
    return rows, steps.realised[:, rows] / (1 - steps.unseen[rows])


def fair_weights(sequences: Sequences, steps: Steps) -> Floats:
    """For each row, the inverse of the chance that its return was seen, or 0 if it was not."""
    ages, realised = sequences.elapsed, steps.unseen < NEGLIGIBLE
    needed = np.repeat(ages[sequences.last], sequences.lengths)
    if sequences.task.discounted and not steps.last.all():
        per_time = np.log(np.maximum(steps.discounts[~steps.last], 1e-9)).sum() / max(
            sequences.gaps.sum(), 1e-9
        )
        needed = np.minimum(needed, ages + np.log(NEGLIGIBLE) / min(per_time, -1e-300))
    chances = Watch.of(ages[sequences.last], steps.ends[sequences.last]).chance(ages, needed)
    return realised / np.maximum(chances, NEGLIGIBLE)


def mean_and_error(values: Floats, weights: Floats, units: Ints) -> tuple[float, float]:
    """A weighted mean, and its standard error when only whole units are independent."""
    mean = float(values @ weights / weights.sum())
    deviations = np.bincount(units, weights * (values - mean))
    count = np.count_nonzero(np.bincount(units, weights))
    return mean, float(np.sqrt(deviations @ deviations * count / max(count - 1, 1)) / weights.sum())
