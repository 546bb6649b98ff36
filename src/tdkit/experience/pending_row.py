"""Feeds one log after another to an agent, joining episodes that span two of them."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.core.progress import Pace
from tdkit.engine.agent import Agent
from tdkit.experience.log import Log, differ
from tdkit.features.base import Reader


class Replayer:
    """Holds back a log's last row, if the rule needs its next action, until the next log brings that."""

    def __init__(self) -> None:
        self.pace = Pace()
        self.waiting: dict[str, Array] | None = None  # a last row whose next action is not known yet

    def check(self, agent: Agent, log: Log) -> None:
        """A rule that takes its next action from the next row needs the rows to follow one another."""
        if self.waiting is not None and differ(self.waiting["next_observations"][0], log.observations[0]):
            raise _gap("The last call's last row", "this call's first")
        if _takes_action_from_next_row(agent, log) and (row := log.first_gap()) >= 0:
            raise _gap(f"Row {row:,}", f"row {row + 1:,}")

    def feed(self, agent: Agent, log: Log) -> Floats:
        self.release(agent, next_actions=log.actions[:1])
        rows = len(log.rewards)
        waits = _takes_action_from_next_row(agent, log) and not log.ended(rows - 1)
        td_errors = log.run(agent, rows - 1 if waits else rows, self.pace)
        if waits:
            self.waiting = log.columns(slice(-1, None))
        return td_errors

    def release(self, agent: Agent, **settled: Any) -> None:
        """Feed the waiting row, now that its next action is known or its episode is truncated."""
        waiting, self.waiting = self.waiting, None
        if waiting is not None:
            Log(**waiting | settled).run(agent, 1, self.pace)

    def truncate(self, agent: Agent) -> None:
        self.release(agent, truncated=np.ones(1, bool))


def checked_row(saved: dict[str, Array], reader: Reader, actions: int) -> dict[str, Array]:
    """A waiting row from a file, which must be safe for compiled code."""
    log = Log(**saved)
    sound = (
        all(_fits(column, reader) for column in (log.observations, log.next_observations))
        and {log.masks.shape, log.next_masks.shape} <= {(1, 0), (1, actions)}
        and {log.actions.shape, log.rewards.shape, log.terminated.shape, log.truncated.shape} == {(1,)}
        and (log.actions.dtype, len(log.next_actions), len(log.ratios)) == (np.dtype(np.int64), 0, 0)
        and 0 <= log.actions[0] < actions
    )
    if not sound:
        raise ValueError("The saved state is damaged: its waiting row is impossible")
    return saved


def _takes_action_from_next_row(agent: Agent, log: Log) -> bool:
    return agent.rule.chooses_first() and not len(log.next_actions)


def _fits(column: Array, reader: Any) -> bool:
    blank = np.asarray(reader.blank())
    if (column.dtype, column.ndim, len(column)) != (blank.dtype, blank.ndim + 1, 1):
        return False
    if blank.dtype == float:
        return column.shape[1:] == blank.shape
    in_range = ((column >= -blank.ndim) & (column < reader.size)).all()  # lists of indices are padded with -1
    return bool(in_range) and column.size <= getattr(reader, "most", 1)


def _gap(row: str, following: str) -> ValueError:
    return ValueError(
        f"{row} ends no episode, yet its next observation is not the observation of {following}, so its "
        "next action is unknown. Mark it as truncated, or pass next_actions=."
    )
