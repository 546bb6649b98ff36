"""A log as compiled code reads it, and the loop that passes its rows through the agent."""

import time
from typing import Final

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, kernel, rarely, variants
from tdkit.core.progress import Pace
from tdkit.engine.agent import OVER, WAITING, Agent
from tdkit.engine.rules.base import Moment

UNKNOWN = -1
"""In `next_actions`, an action that was never chosen."""

GAP = -5
"""What `feed` returns at a row that ends no episode, and yet does not lead to the next row."""


class Log(Part):
    """Columns that were not given are empty; masks are then of no width."""

    observations: Final[Array]
    actions: Final[Ints]
    rewards: Final[Floats]
    next_observations: Final[Array]
    terminated: Final[Bools]
    truncated: Final[Bools]
    next_actions: Final[Ints]
    masks: Final[Bools]
    next_masks: Final[Bools]
    ratios: Final[Floats]

    def columns(self, rows: slice) -> dict[str, Array]:
        return {name: column[rows].copy() for name, column in self._values().items()}

    def ended(self, row: int) -> bool:
        return bool(self.terminated[row] or self.truncated[row])

    def next_action(self, row: int) -> int:
        if len(self.next_actions):
            return int(self.next_actions[row])
        known = row + 1 < len(self.actions) and not self.ended(row)
        return int(self.actions[row + 1]) if known else UNKNOWN

    @kernel
    def feed(self, agent: Agent, td_errors: Floats, start: int, stop: int, in_order: bool) -> tuple[int, int]:
        """Return the next row to feed, and 0, WAITING, DIVERGED or, if rows must be `in_order`, GAP."""
        for row in range(start, stop):
            if in_order and rarely(self.gap_after(row)):
                return row, GAP
            action = self.actions[row] if len(self.actions) else 0
            x = agent.encoder.encode(self.observations[row], agent.current)
            now = Moment(x, action, self.masks[row], self.ratios[row] if len(self.ratios) else 1.0)
            terminated, observation = self.terminated[row], self.next_observations[row]
            after = Moment(agent.encoder.encode(observation, agent.upcoming), OVER, self.next_masks[row], 1.0)
            if agent.rule.chooses_first() and not terminated:
                after = Moment(after.x, self.next_action(row), after.mask, 1.0)
                if after.action == UNKNOWN:
                    after = agent.decide(observation, after.x, after.mask, agent.chance)
            status = agent.absorb(now, self.rewards[row], terminated, self.truncated[row], after)
            td_errors[row] = agent.td_error
            if status < OVER:
                return row + 1, status
            if status == OVER and agent.rule.waiting():
                return row + 1, WAITING
            if status == 0 and (row + 1 == stop or agent.rule.waiting()):
                agent.hold(after)  # an interruption would bootstrap from here
                return row + 1, WAITING if agent.rule.waiting() else 0
        return stop, 0

    def run(self, agent: Agent, rows: int, pace: Pace, in_order: bool = False) -> Floats:
        """Feed the first `rows`. The others' TD errors are NaN."""
        td_errors, row = np.empty(len(self.rewards)), 0
        td_errors[rows:] = np.nan
        feed = Log.feed.bind(self, agent, like=(td_errors, 0, 0, False))
        while row < rows:
            start, began = row, time.perf_counter()
            row, status = feed(td_errors, row, min(row + pace.size, rows), in_order)
            pace.took(row - start, time.perf_counter() - began)
            if status == GAP:
                raise gap_error(row)
            agent.respond(status)
        return td_errors

    def gap_after(self, row: int) -> bool:
        """Does this row end no episode, and yet not lead to the next row?"""
        if row + 1 == len(self.rewards) or self.ended(row):
            return False
        return bool(differ(self.next_observations[row], self.observations[row + 1]))

    @kernel
    def first_gap(self) -> int:
        """The first row with a gap after it, or -1."""
        for row in range(len(self.rewards)):
            if self.gap_after(row):
                return row
        return -1


def gap_error(row: int | None) -> ValueError:
    """For a gap after this row or, with None, between two calls."""
    this, following = "The last call's last row", "this call's first"
    if row is not None:
        this, following = f"Row {row:,}", f"row {row + 1:,}"
    return ValueError(
        f"{this} ends no episode, yet its next observation is not the observation of {following}, and this "
        "method needs the rows to follow one another. Put them in order, and mark the last row of each "
        "episode that was cut off as truncated. One-step SARSA takes any order if you pass next_actions=."
    )


def _differ(first: Array, second: Array) -> bool:
    differences = 0
    for i in range(min(len(first), len(second))):
        differences += first[i] != second[i]
    return differences > 0


differ = variants(lambda first, second: first != second, _differ)


def known_masks(log: Log, user: str) -> Bools | None:
    """The masks under which the log's actions were chosen, if there were any."""
    if log.next_masks.size and not log.masks.size:
        raise ValueError(f"{user} depends on which actions were allowed: pass masks= as well as next_masks=")
    return log.masks if log.masks.size else None
