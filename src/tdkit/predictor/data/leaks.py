"""With `features=None`, refuses a column that merely restates the target."""

import numpy as np
import pandas as pd

from tdkit.core.arrays import Array, Floats
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.targets import Outcome
from tdkit.tables.columns import Column

FEWEST = 8  # sequences or rows; with fewer, a column can match by chance


def refuse_leaks(sequences: Sequences, steps: Steps, trusted: list[str]) -> None:
    task = sequences.task
    suspects = [name for name in task.features if name not in (*trusted, *task.derived)]
    leaks = [name for name in suspects if _leaks(sequences, steps, sequences.column(name))]
    if leaks:
        raise ValueError(
            f"Column {leaks[0]!r} merely restates the target {task.column!r}, so it would not be there when "
            "a prediction is needed. Drop it, or name the columns to use as features (--features): "
            + ",".join(name for name in task.features if name not in leaks)
        )


def _leaks(sequences: Sequences, steps: Steps, column: Column) -> bool:
    task, finished = sequences.task, steps.unseen == 0
    values = np.where(column.given(), column.values, np.nan)
    if isinstance(task.target, Outcome):
        ends = steps.ends
        outcome = np.repeat(sequences.column(task.column, steps.last).values, sequences.lengths)
        on_last_only = _levels(values[finished & ~ends]) == 1
        rows = ends if on_last_only else finished
        return ends.sum() >= FEWEST and _determines(values[rows], outcome[rows], int(ends.sum()))
    if steps.ends.sum() >= FEWEST and _levels(values) == 2 and _determines(values, steps.ends, len(values)):
        return True
    if task.reward_timing == "after_row" and _in_step(values[steps.known], steps.rewards[0, steps.known]):
        return not _is_a_price(sequences, steps)
    # If every sequence has the same length, age says how long is left, and does so honestly.
    honest = _in_step(values[finished], sequences.positions[finished])
    return not honest and _in_step(values[finished], steps.realised[0, finished])


def _is_a_price(sequences: Sequences, steps: Steps) -> bool:
    """Whether a reward is mostly the same as the one before, and so is known in advance."""
    rewards = steps.rewards[0]
    paid = steps.known & ~sequences.first & (rewards != 0)
    return bool(paid.any() and np.mean(rewards[paid] == np.roll(rewards, 1)[paid]) > 0.5)


def _levels(values: Floats) -> int:
    """How many distinct values there are, if that is under 3."""
    early = len(pd.unique(values[:1000]))
    return early if early > 2 else len(pd.unique(values))


def _determines(values: Floats, target: Array, independent: int) -> bool:
    most = max(independent / 10, 2)
    if len(pd.unique(values[: int(4 * most)])) <= most:
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        targets = np.zeros(len(levels))
        targets[codes] = target
        if len(levels) <= most and (targets[codes] == target).all() and np.ptp(targets) > 0:
            return True
    return _in_step(values, target)


def _in_step(one: Array, other: Array) -> bool:
    """Whether one is a linear function of the other."""
    both = ~np.isnan(one)
    one, other = one[both], other[both].astype(float)
    if len(one) < FEWEST or not (np.ptp(one) and np.ptp(other)):
        return False
    return bool(abs(np.corrcoef(one, other)[0, 1]) > 1 - 1e-6)
