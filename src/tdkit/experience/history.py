"""What a call to `learn` or `evaluate` returns."""

import math
from dataclasses import dataclass

from tdkit.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """`returns`, `lengths`, `truncated` and `errors` have an entry for each episode that finished."""

    returns: Floats
    """Undiscounted."""
    lengths: Ints
    truncated: Bools
    """Was the episode cut off, by a time limit, before it ended?"""
    steps: int
    """Taken in this call."""
    compiled: bool
    """Did the environment run compiled?"""
    errors: Floats | None = None
    """With `truth=`, the RMS error over reachable states."""
    td_errors: Floats | None = None
    """With `record_td_errors=True`, one for each step."""

    @property
    def mean(self) -> float:
        """The mean return; NaN if no episode finished."""
        return float(self.returns.mean()) if len(self.returns) else math.nan

    @property
    def standard_error(self) -> float:
        """Of the mean, if the episodes are independent, as they are in an evaluation."""
        count = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan

    def __repr__(self) -> str:
        return (
            f"History({len(self.returns):,} episodes, {int(self.truncated.sum()):,} truncated, "
            f"{self.steps:,} steps, mean return {self.mean:.4g}, compiled={self.compiled})"
        )
