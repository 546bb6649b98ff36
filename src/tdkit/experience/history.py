"""What a call to `learn` or `evaluate` returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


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
    check_rows: tuple[dict[str, float], ...] = ()
    """What `checks` shows."""
    stopped: str | None = None
    """Why it stopped, if not because its budget was spent."""

    @property
    def mean(self) -> float:
        """The mean return; NaN if no episode finished."""
        return float(self.returns.mean()) if len(self.returns) else math.nan

    @property
    def standard_error(self) -> float:
        """Of the mean, if the episodes are independent, as they are in an evaluation."""
        count = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan

    @property
    def checks(self) -> "pd.DataFrame":
        """A row for each check: the learner's total `steps`, its `greedy_return`, and its diagnostics."""
        import pandas as pd

        return pd.DataFrame(
            list(self.check_rows), columns=None if self.check_rows else ["steps", "greedy_return"]
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each episode: its `return`, `length` and `truncated`, and its `error` if there is one."""
        import pandas as pd

        columns: dict[str, Array] = {
            "return": self.returns,
            "length": self.lengths,
            "truncated": self.truncated,
        }
        if self.errors is not None:
            columns["error"] = self.errors
        return pd.DataFrame(columns).rename_axis("episode")

    def __add__(self, later: "History") -> "History":
        """This history and then a later one. Errors that only one of them measured are NaN in the other."""
        if not isinstance(later, History):
            return NotImplemented
        return History(
            returns=np.concatenate([self.returns, later.returns]),
            lengths=np.concatenate([self.lengths, later.lengths]),
            truncated=np.concatenate([self.truncated, later.truncated]),
            steps=self.steps + later.steps,
            compiled=self.compiled and later.compiled,
            errors=_joined((self.errors, len(self.returns)), (later.errors, len(later.returns))),
            td_errors=_joined((self.td_errors, self.steps), (later.td_errors, later.steps)),
            check_rows=self.check_rows + later.check_rows,
            stopped=later.stopped,
        )

    def __repr__(self) -> str:
        stopped = f", stopped={self.stopped!r}" if self.stopped else ""
        return (
            f"History({len(self.returns):,} episodes, {int(self.truncated.sum()):,} truncated, "
            f"{self.steps:,} steps, mean return {self.mean:.4g}, compiled={self.compiled}{stopped})"
        )


def _joined(*pieces: tuple[Floats | None, int]) -> Floats | None:
    """Each piece is a column or None, with its length."""
    if all(column is None for column, _ in pieces):
        return None
    return np.concatenate(
        [np.full(length, np.nan) if column is None else column for column, length in pieces]
    )
