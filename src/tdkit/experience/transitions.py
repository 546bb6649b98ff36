"""Logged transitions as users give them, and the checks that turn them into a `Log`."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Ints
from tdkit.envs.masks import model_masks
from tdkit.envs.policy_tables import numbered
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector
from tdkit.experience.log import UNKNOWN, Log
from tdkit.features.base import Reader


class Transitions(NamedTuple):
    """The columns that `replay` takes, unchecked: lists, arrays, series or frames."""

    observations: Any
    rewards: Any
    next_observations: Any
    terminated: Any
    truncated: Any = None
    actions: Any = None
    next_actions: Any = None
    masks: Any = None
    next_masks: Any = None
    behavior_probs: Any = None


def read_log(given: Transitions, problem: Problem, reader: Reader, check: bool = True) -> Log:
    """Without `check`, vectors are not searched for NaN: that pass would take as long as learning does.

    What follows a termination is never used, so there a column may hold anything, None included.
    """
    rewards = checks.finite("rewards", given.rewards)
    if rewards.ndim != 1:
        raise ValueError(f"rewards must have one number for each row, not shape {rewards.shape}")
    rows = len(rewards)
    terminated = _flags("terminated", given.terminated, rows)
    truncated = (
        np.zeros(rows, bool) if given.truncated is None else _flags("truncated", given.truncated, rows)
    )
    observations = _observations("observations", given.observations, reader, rows, None, check)
    following = given.next_observations
    in_rows = not (hasattr(given.observations, "columns") or isinstance(given.observations, dict))
    if in_rows and _holds_objects(following, rows):
        following = _filled(following, terminated, given.observations)
    following = _observations("next_observations", following, reader, rows, terminated, check)
    known = model_masks(problem) if reader is problem.observations else None
    actions = problem.actions
    return Log(
        observations=observations,
        actions=_actions("actions", given.actions, actions, rows, None),
        rewards=rewards,
        next_observations=following,
        terminated=terminated,
        truncated=truncated,
        next_actions=_actions("next_actions", given.next_actions, actions, rows, terminated | truncated),
        masks=_masks("masks", given.masks, actions, known, observations, np.zeros(rows, bool)),
        next_masks=_masks("next_masks", given.next_masks, actions, known, following, terminated),
        ratios=np.zeros(0),
    )


def _flags(name: str, column: Any, rows: int) -> Bools:
    return checks.shaped(name, checks.flags(name, column), (rows,))


def _observations(
    name: str, column: Any, reader: Reader, rows: int, unused: Bools | None, check: bool
) -> Array:
    if not check and isinstance(reader, Vector):
        read = _counted(name, reader.encode_many(column, name, unused, check=False), rows)
        if np.isfinite(read[-1]).all():  # the last row may wait for the next call, so no TD error would tell
            return read
    return _counted(name, reader.encode_many(column, name, unused), rows)


def _actions(name: str, column: Any, space: Finite | None, rows: int, unused: Bools | None) -> Ints:
    """Where a row is `unused`, anything but an action is UNKNOWN."""
    if column is None or space is None:
        return np.zeros(0, np.int64)
    if unused is not None and _holds_objects(column, rows):
        absent = unused & [action is None for action in column]
        read = space.encode_many(_filled(column, absent, [space.decode(0)] * rows), name, unused, UNKNOWN)
        return np.where(absent, UNKNOWN, read)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype != object:
        space = numbered(space)
    return _counted(name, space.encode_many(column, name, unused, UNKNOWN), rows)


def _masks(
    name: str, column: Any, actions: Finite | None, known: Bools | None, states: Array, unused: Bools
) -> Bools:
    """The column or, if there is none, the masks that are `known` for these states."""
    rows, count = len(states), actions.size if actions else 1
    if column is None or not rows:
        return np.zeros((rows, 0), bool) if known is None else known[states]
    if _holds_objects(column, rows):
        column = _filled(column, unused, [[1] * count] * rows)
    allowed = checks.shaped(name, checks.numeric(name, column, None), (rows, count))
    allowed = checks.flags(name, np.where(unused[:, None], True, allowed))
    allows_some = allowed.any(axis=1)
    if not allows_some.all():
        raise ValueError(f"{name}[{allows_some.argmin()}] allows no action")
    return allowed


def _holds_objects(column: Any, rows: int) -> bool:
    """Is it a column of Python objects, one for each row, which may hold None where nothing is needed?"""
    return (isinstance(column, list | tuple) or getattr(column, "dtype", 0) == "O") and len(column) == rows


def _filled(column: Any, unused: Bools, fillers: Any) -> list[Any]:
    return [filler if skip else item for item, skip, filler in zip(column, unused, fillers, strict=True)]


def _counted(name: str, column: Array, rows: int) -> Array:
    if len(column) != rows:
        raise ValueError(f"{name} has {len(column):,} rows, but rewards has {rows:,}")
    return column
