"""The length of a run, and the episodes that runs give."""

from typing import NamedTuple

from tdkit.core.arrays import Bools, Floats, Ints


class Budget(NamedTuple):
    """The length of each run: one of `episodes` and `steps`."""

    episodes: int | None
    steps: int | None
    stretch: int | None = None
    """Where the task never ends, each stretch of this many steps is recorded as if it were an episode."""


class Runs(NamedTuple):
    """The episodes of consecutive runs, end to end, and then an entry for each run."""

    returns: Floats
    lengths: Ints
    errors: Floats
    ends: Ints
    steps: Ints
    diverged: Bools
    greedy: Floats | None = None
    """The return of the greedy policy that each ended with, if that is the score."""
