"""Folds, and what held-out predictions are scored against when sequences are unfinished.

Long sequences are cut more often than short ones, so the finished ones are a biased sample. Both scores
undo that by weighting with the inverse chance of still being watched (Kaplan-Meier, by step).
"""

from dataclasses import dataclass

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps

NEGLIGIBLE = 0.05  # a return counts as realised once the weight of its unseen part is below this
LEAST_CHANCE = 0.15  # of being watched, that a weight allows for when choosing a model


@dataclass(frozen=True)
class Folds:
    count: int
    fold: Ints  # of each row
    unit: Ints  # of each row: its sequence or stretch of time. Units are taken to be independent.
    by: str

    @classmethod
    def of(cls, sequences: Sequences) -> "Folds":
        count, total = 5 if len(sequences) < 5000 else 3, len(sequences.starts)
        if sequences.task.discounted and total < 20 and len(sequences) >= 50 * total:
            stretch = sequences.positions * (4 * count) // np.repeat(sequences.lengths, sequences.lengths)
            return cls(count, stretch // 4, stretch, "time")
        unit = np.cumsum(sequences.first) - 1
        count = min(count, total)
        return cls(count, unit % count, unit, "sequence")

    def suffice(self, telling: Bools) -> bool:
        """Whether there are enough units, and rows that tell something outside every fold."""
        return len(np.unique(self.unit)) >= 5 and len(np.unique(self.fold[telling])) > 1

    def take(self, rows: Bools) -> "Folds":
        used, fold = np.unique(self.fold[rows], return_inverse=True)
        return Folds(len(used), fold, self.unit[rows], self.by)

    def separate(self, steps: Steps) -> Steps:
        """With no step from one fold into another."""
        return steps.cut(self.fold != np.roll(self.fold, -1))


def watched(steps: Steps) -> tuple[Ints, Floats]:
    """Each row's position in its sequence, and the chance that one which gets so far is seen there."""
    positions = steps.positions
    cut, going = np.bincount(positions, steps.open), np.bincount(positions, ~steps.ends)
    return positions, np.append(1.0, np.cumprod(1 - cut / np.maximum(going, 1)))


def completed_returns(steps: Steps, guesses: Floats) -> Floats:
    """Every row's return, with `guesses` for what was not seen.

    The TD errors that were seen stand in for those that were not, which corrects the guesses' bias as far
    as any sequence was watched. The weights are bounded, and with them the variance.
    """
    positions, chance = watched(steps)
    chance = np.maximum(chance, LEAST_CHANCE)
    errors = steps.errors(guesses, 1.0) / chance[positions + ~steps.last]
    sums = [returns.discounted(rewards=row, terminated=steps.last, gamma=steps.discounts) for row in errors]
    return np.asarray(guesses + chance[positions] * np.array(sums))


def realised_returns(steps: Steps) -> tuple[Bools, Floats]:
    """The rows whose return was seen, and those returns, scaled up for the negligible part that was not."""
    rows = steps.unseen < NEGLIGIBLE
    return rows, steps.realised[:, rows] / (1 - steps.unseen[rows])


def fair_weights(steps: Steps) -> tuple[Floats, float]:
    """Weights that make the rows with realised returns stand for all, and the share that they do stand
    for."""
    positions, chance = watched(steps)
    realised = steps.unseen < NEGLIGIBLE
    if not steps.ends.any():  # then nothing but time decides which rows those are
        return realised.astype(float), 1.0
    stops = np.flatnonzero(steps.last)
    final = np.repeat(positions[stops], positions[stops] + 1)
    gamma = steps.discounts[~steps.last].mean() if len(stops) < len(positions) else 0.0
    horizon = len(positions) if gamma == 1 else int(np.log(NEGLIGIBLE) / np.log(max(gamma, 1e-9))) + 1
    reach = chance[np.minimum(positions + horizon, final)] / chance[positions]
    weights = realised / np.maximum(reach, NEGLIGIBLE)
    watchable = chance[np.minimum(positions + horizon, len(chance) - 1)] / chance[positions] > NEGLIGIBLE
    if gamma < 1 and watchable.any():
        return weights * watchable, 1.0
    return weights, float(weights.mean())


def mean_and_error(values: Floats, weights: Floats, units: Ints) -> tuple[float, float]:
    """A weighted mean, and its standard error when only whole units are independent."""
    mean = float(values @ weights / weights.sum())
    deviations = np.bincount(units, weights * (values - mean))
    count = np.count_nonzero(np.bincount(units, weights))
    return mean, float(np.sqrt(deviations @ deviations * count / max(count - 1, 1)) / weights.sum())
