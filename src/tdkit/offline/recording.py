"""`td.record`: a log of a policy at play, and the file that holds it."""

import copy
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.core.files import PathLike, replaceable
from tdkit.core.progress import Progress
from tdkit.core.random import checked_seed
from tdkit.envs import stepping
from tdkit.envs.masks import read_mask
from tdkit.envs.policy_tables import restrict
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector
from tdkit.experience.worlds import GymWorld
from tdkit.learners.evaluate import CAP
from tdkit.learners.method import Method, budget
from tdkit.offline.episodes import readable
from tdkit.offline.estimation import given_policy

_COLUMNS = (
    "observations",
    "actions",
    "rewards",
    "next_observations",
    "terminated",
    "truncated",
    "behavior_probs",
    "masks",
    "next_masks",
)


def record(
    policy: Any,
    env: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    explore: bool = False,
    max_episode_steps: int | None = None,
    mask_actions: bool | None = None,
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Play a policy for this many episodes, or steps, and return the log: a dict of `replay`'s arguments.

    Where nothing else limits episodes they are cut at 10,000 steps. The last row always ends an episode.

    Args:
        policy: "uniform", `[S]` actions, `[S, A]` probabilities, a function, an agent or a solution.
        explore: Have an agent act as it does while learning.
        mask_actions: Obey `info["action_mask"]`, and log the masks. By default, as the agent does.
        out: Also write the log to this .csv, .tsv, .parquet or .jsonl file.

    >>> log = record("uniform", "FrozenLake-v1", steps=100, seed=0)
    >>> len(log["rewards"]), log["behavior_probs"][0].item()
    (100, 0.25)
    """
    episodes, steps = budget(episodes, steps)
    total = checks.integer("episodes" if steps is None else "steps", episodes or steps or 0, 1)
    if out is not None:  # a bad name is refused before the work
        from tdkit.tables.writing import output_format

        output_format(replaceable(out))
    if mask_actions is None:
        mask_actions = isinstance(policy, Method) and policy.mask_actions
    problem = Problem(env, max_episode_steps=max_episode_steps, mask_actions=mask_actions)
    space, actions = readable(problem)
    if problem.env is None:
        raise ValueError("record needs an environment to play, not td.Spaces")
    if isinstance(policy, Method):
        policy.check_spaces(problem)
    given = given_policy(policy, problem, checks.flag("explore", explore))
    rows, ended = [], 0
    with Progress("Recording", total) as bar:
        for row, last in _play(problem, given.row, np.random.default_rng(checked_seed(seed))):
            rows.append(row)
            ended += last
            if last:
                bar.update(ended if steps is None else len(rows))
            if ended == episodes or len(rows) == steps:
                break
    log = {name: np.array(column) for name, column in zip(_COLUMNS, zip(*rows, strict=True), strict=False)}
    log["truncated"][-1] |= not log["terminated"][-1]
    readers = {"observations": space, "next_observations": space, "actions": actions}
    if out is not None:
        _write(log | {name: _coordinates(reader, log[name]) for name, reader in readers.items()}, Path(out))
    return log | {name: _elements(reader, log[name]) for name, reader in readers.items()}


def _play(
    problem: Problem, policy: Callable[[Any, Bools | None], Floats], random: np.random.Generator
) -> Iterator[tuple[tuple[Any, ...], bool]]:
    """Rows without end, each in the order of `_COLUMNS`, and whether it is the last of its episode."""
    (space, actions), env, limit = readable(problem), problem.env, problem.limit or CAP

    def read(observation: Any, info: dict[str, Any]) -> tuple[Any, Bools | None]:
        state = copy.copy(space.encode(observation))  # an environment may write over its own array
        if not problem.masked:
            return state, None
        if "action_mask" not in info:
            raise ValueError(f"mask_actions=True needs info['action_mask'], and {problem.name} gives none")
        return state, read_mask(info["action_mask"], actions.size).copy()

    GymWorld.disturb(env)
    for episode in itertools.count():
        observation, info = stepping.reset(env, None if episode else int(random.integers(2**31)))
        state, mask = read(observation, info)
        for step in range(1, limit + 1):
            chances = policy(observation, mask) if mask is None else restrict(policy(observation, mask), mask)
            totals = chances.cumsum()
            action = int(totals.searchsorted(random.random() * totals[-1], side="right"))
            observation, reward, terminated, truncated, info = stepping.step(env, actions.decode(action))
            terminated, truncated = bool(terminated), bool(truncated or step == limit) and not terminated
            if terminated:
                after, next_mask = _final(space, observation, state), mask
            else:
                after, next_mask = read(observation, info)
            row = (
                state,
                action,
                checks.number("reward", reward),
                after,
                terminated,
                truncated,
                chances[action],
            )
            yield row if mask is None else (*row, mask, next_mask), terminated or truncated
            if terminated or truncated:
                break
            state, mask = after, next_mask


def _final(space: Finite | Vector, observation: Any, before: Any) -> Any:
    """What follows a termination is never used, so an environment may give anything there."""
    try:
        return copy.copy(space.encode(observation))
    except ValueError:
        return before


def _elements(reader: Finite | Vector, column: Array) -> Any:
    """From row numbers or vectors to the space's own form: an array or, for a Tuple or a Dict, a list."""
    space = reader.space
    if space.shape is not None:
        return _coordinates(reader, column).reshape(len(column), *space.shape).astype(space.dtype)
    return list(map(reader.decode, column.tolist() if isinstance(reader, Finite) else column))


def _coordinates(reader: Finite | Vector, column: Array) -> Array:
    """[rows, coordinates]."""
    if isinstance(reader, Vector):
        return column
    lengths = (reader.high - reader.low + 1).astype(np.int64)
    return np.asarray(np.column_stack(np.unravel_index(column, lengths)) + reader.low.astype(np.int64))


def _write(log: dict[str, Array], path: Path) -> None:
    """A vector is spread over columns such as observations_0, which every program can read."""
    import pandas as pd

    from tdkit.tables.writing import output_format, write_frame

    columns: dict[str, Array] = {}
    for name, column in log.items():
        parts = column.reshape(len(column), -1).T
        columns |= {f"{name}_{i}" if len(parts) > 1 else name: part for i, part in enumerate(parts)}
    write_frame(pd.DataFrame(columns), output_format(path), path)
