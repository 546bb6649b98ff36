"""Which actions a log shows well enough to be chosen."""

from typing import NamedTuple

import numpy as np

from tdkit.core.arrays import Bools, Floats

ENOUGH = 5
"""Times that an action must be seen, since nothing can be said about the spread of fewer outcomes."""
RARE = 0.1
"""Fewer will do if they are this share of the commonest action's, so a thin log still leaves a choice."""


class Judged(NamedTuple):
    """[rows, actions]: each action's cautious value, and how many of the log's rows it rests on."""

    values: Floats
    counts: Floats


def trusted(counts: Floats, allowed: Bools, caution: float) -> Bools:
    """From `[states, actions]` counts, the allowed actions that may be chosen. There may be none."""
    counts = counts * allowed
    needed = np.minimum(ENOUGH, RARE * counts.max(axis=1, keepdims=True)) if caution else 0
    return np.asarray((counts > 0) & (counts >= needed))
