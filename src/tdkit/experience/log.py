"""`replay`: logged transitions, checked and then passed through the agent."""

import time
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, kernel, variants
from tdkit.core.progress import Pace
from tdkit.engine.agent import OVER, WAITING, Agent
from tdkit.engine.rules.base import Moment
from tdkit.envs.policy_tables import numbered
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Vector
from tdkit.features.base import Reader

UNKNOWN = -1
"""In `next_actions`, an action that was never chosen."""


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
    def feed(self, agent: Agent, td_errors: Floats, start: int, stop: int) -> tuple[int, int]:
        """Return the next row to feed, and 0, WAITING or DIVERGED."""
        for row in range(start, stop):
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
            if status == 0 and (row + 1 == stop or agent.rule.waiting()):
                agent.hold(after)  # an interruption would bootstrap from here
                return row + 1, WAITING if agent.rule.waiting() else 0
        return stop, 0

    def run(self, agent: Agent, rows: int, pace: Pace) -> Floats:
        """Feed the first `rows`. The others' TD errors are NaN."""
        td_errors, row = np.empty(len(self.rewards)), 0
        td_errors[rows:] = np.nan
        feed = Log.feed.bind(self, agent, like=(td_errors, 0, 0))
        while row < rows:
            start, began = row, time.perf_counter()
            row, status = feed(td_errors, row, min(row + pace.size, rows))
            pace.took(row - start, time.perf_counter() - began)
            agent.respond(status)
        return td_errors

    @kernel
    def first_gap(self) -> int:
        """The first row that ends no episode and yet does not lead to the next row, or -1."""
        for row in range(len(self.rewards) - 1):
            if not self.ended(row) and differ(self.next_observations[row], self.observations[row + 1]):
                return row
        return -1


def _differ(first: Array, second: Array) -> bool:
    differences = 0
    for i in range(min(len(first), len(second))):
        differences += first[i] != second[i]
    return differences > 0


differ = variants(lambda first, second: first != second, _differ)


def read_log(given: dict[str, Any], problem: Problem, reader: Reader, check: bool = True) -> Log:
    """Without `check`, vectors are not searched for NaN: that pass would take as long as learning does."""
    rewards = checks.finite("rewards", given["rewards"])
    if rewards.ndim != 1:
        raise ValueError(f"rewards must have one number for each row, not shape {rewards.shape}")
    rows, count = len(rewards), problem.actions.size if problem.actions else 1
    terminated = checks.shaped("terminated", checks.flags("terminated", given["terminated"]), (rows,))
    truncated = np.zeros(rows, bool) if given["truncated"] is None else given["truncated"]
    truncated = checks.shaped("truncated", checks.flags("truncated", truncated), (rows,))

    def states(name: str, column: Any, unused: Bools | None) -> Array:
        if check or not isinstance(reader, Vector):
            return _counted(name, reader.encode_many(column, name, unused), rows)
        read = _counted(name, reader.encode_many(column, name, unused, check=False), rows)
        # The last row may wait for the next call, so no TD error would tell of it.
        return read if np.isfinite(read[-1]).all() else reader.encode_many(column, name, unused)

    def choices(name: str, unused: Bools | None) -> Ints:
        """Where a row is `unused`, anything but an action is UNKNOWN."""
        column, space = given[name], problem.actions
        if column is None or space is None:
            return np.zeros(0, np.int64)
        if unused is not None and _loose(column, rows):
            absent = unused & [action is None for action in column]
            read = space.encode_many(_filled(column, absent, [space.decode(0)] * rows), name, unused, UNKNOWN)
            return np.where(absent, UNKNOWN, read)
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype != object:
            space = numbered(space)
        return _counted(name, space.encode_many(column, name, unused, UNKNOWN), rows)

    def masks(name: str, read: Array, unused: Bools) -> Bools:
        column, model = given[name], problem.known_model()
        if column is None or not rows:
            known = model is not None and model.masks is not None and reader is problem.observations
            return model.allowed[read] if model and known else np.zeros((rows, 0), bool)
        column = _filled(column, unused, [[1] * count] * rows) if _loose(column, rows) else column
        allowed = checks.shaped(name, checks.numeric(name, column, None), (rows, count))
        allowed = checks.flags(name, np.where(unused[:, None], True, allowed))
        if not (some := allowed.any(axis=1)).all():
            raise ValueError(f"{name}[{some.argmin()}] allows no action")
        return allowed

    observations, following = states("observations", given["observations"], None), given["next_observations"]
    if (
        _loose(following, rows)
        and not hasattr(given["observations"], "columns")
        and not isinstance(given["observations"], dict)
    ):
        following = _filled(following, terminated, given["observations"])
    following = states("next_observations", following, terminated)
    actions, next_actions = choices("actions", None), choices("next_actions", terminated | truncated)
    return Log(
        observations,
        actions,
        rewards,
        following,
        terminated,
        truncated,
        next_actions,
        masks("masks", observations, np.zeros(rows, bool)),
        masks("next_masks", following, terminated),
        np.zeros(0),
    )


def known_masks(log: Log, user: str) -> Bools | None:
    """The masks under which the log's actions were chosen, if there were any."""
    if log.next_masks.size and not log.masks.size:
        raise ValueError(f"{user} depends on which actions were allowed: pass masks= as well as next_masks=")
    return log.masks if log.masks.size else None


def _loose(column: Any, rows: int) -> bool:
    """Is it a column of Python objects, one for each row, which may hold None where nothing is needed?"""
    return (isinstance(column, list | tuple) or getattr(column, "dtype", 0) == "O") and len(column) == rows


def _filled(column: Any, unused: Bools, fillers: Any) -> list[Any]:
    return [filler if skip else item for item, skip, filler in zip(column, unused, fillers, strict=True)]


def _counted(name: str, column: Array, rows: int) -> Array:
    if len(column) != rows:
        raise ValueError(f"{name} has {len(column):,} rows, but rewards has {rows:,}")
    return column
