"""Feeds one log after another to an agent, joining episodes that span two of them."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.core.progress import Pace
from tdkit.engine.agent import Agent
from tdkit.experience.log import Log, differ, gap_error
from tdkit.features.base import Reader


class Replayer:
    """Holds back a log's last row, if the rule needs its next action, until the next log brings that."""

    def __init__(self) -> None:
        self.pace = Pace()
        self.waiting: dict[str, Array] | None = None  # a last row whose next action is not known yet
        self._reached: Any = None  # the observation that the next log must start from, if order matters

    def check(self, agent: Agent, log: Log, search: bool) -> None:
        """Refuse a log that does not carry on from the last or, with `search`, that has a gap within it."""
        reached = self._reached if self.waiting is None else self.waiting["next_observations"][0]
        if reached is not None and differ(reached, log.observations[0]):
            raise gap_error(None)
        if search:
            check_order(agent, log)

    def feed(self, agent: Agent, log: Log, search: bool) -> Floats:
        """With `search`, it looks for gaps as it goes, and so may fail with some rows learned."""
        self.release(agent, next_actions=log.actions[:1])
        rows, in_order = len(log.rewards), _needs_order(agent, log)
        left_open = not log.ended(rows - 1)
        waits = left_open and _takes_action_from_next_row(agent, log)
        self._reached = None
        td_errors = log.run(agent, rows - 1 if waits else rows, self.pace, in_order and search)
        if waits:
            self.waiting = log.columns(slice(-1, None))
        elif left_open and in_order:
            self._reached = log.next_observations[-1].copy()
        return td_errors

    def state(self) -> dict[str, Any]:
        reached = {} if self._reached is None else {"reached": self._reached}
        return {"waiting": self.waiting} | reached

    def resume(self, state: dict[str, Any], reader: Reader, actions: int) -> None:
        self.waiting = _checked_row(state["waiting"], reader, actions) if state["waiting"] else None
        self._reached = state.get("reached")

    def release(self, agent: Agent, **settled: Any) -> None:
        """Feed the waiting row, now that its next action is known or its episode is truncated."""
        waiting, self.waiting = self.waiting, None
        if waiting is not None:
            Log(**waiting | settled).run(agent, 1, self.pace)

    def truncate(self, agent: Agent) -> None:
        self._reached = None
        self.release(agent, truncated=np.ones(1, bool))


def check_order(agent: Agent, log: Log) -> None:
    """Refuse rows that do not follow one another, if the rule needs them to."""
    if _needs_order(agent, log) and (row := log.first_gap()) >= 0:
        raise gap_error(row)


def _needs_order(agent: Agent, log: Log) -> bool:
    return agent.rule.spans_steps() or _takes_action_from_next_row(agent, log)


def _checked_row(saved: dict[str, Array], reader: Reader, actions: int) -> dict[str, Array]:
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
