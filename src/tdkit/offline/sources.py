"""A log's columns, from wherever they are kept: a dict, a frame, a file or a Minari data set."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.envs.spaces import Spaces

REQUIRED = ("observations", "actions", "rewards", "next_observations", "terminated")
OPTIONAL = ("truncated", "masks", "next_masks", "episode", "step")
_VECTORS = ("observations", "next_observations", "actions", "masks", "next_masks")
_NOT_A_NUMBER = "Correct it or, if the column holds labels, number them from 0."


class Flat(dict[str, Array]):
    """A vector as a table holds it: a column for each coordinate, under what follows the vector's name."""

    def shaped(self, name: str, space: Any) -> Any:
        """As a batch of elements of `space`."""
        by_key = isinstance(space, spaces.Dict) and self.keys() == space.keys()
        table = np.column_stack([self[key] for key in (space if by_key else self)])
        if table.shape[1] == _coordinates(space):
            return _batch(space, table)
        if name == "actions" and table.shape[1] == 1:  # they are given by number
            return table[:, 0]
        raise ValueError(
            f"The log has {table.shape[1]} numbers in each row of {name}, but there should be "
            f"{_coordinates(space)}, for {space}"
        )


def columns_of(log: Any, *, decimal: str | None = None, encoding: str | None = None) -> dict[str, Any]:
    """The columns that have a meaning, by name, unchecked. A table's vectors are `Flat`."""
    if isinstance(log, Mapping):
        for name in REQUIRED:
            if log.get(name) is None:
                raise _missing(name, log)
        return {name: log[name] for name in REQUIRED + OPTIONAL if log.get(name) is not None}
    if _is_minari(log):
        return _from_minari(log)
    return _from_table(log, decimal, encoding)


def spaces_of(log: Any, columns: dict[str, Any]) -> Spaces:
    """A Minari data set's own spaces, or else the smallest that hold the log's columns."""
    if _is_minari(log):
        return Spaces(log.observation_space, log.action_space)
    if _has_parts(columns["observations"]) or _has_parts(columns["actions"]):
        raise ValueError("The log holds the dicts of a Dict space, so give its spaces")
    observations, following, actions = (
        _numbers(name, columns[name]) for name in ("observations", "next_observations", "actions")
    )
    if not _counts_from_zero(actions):
        raise ValueError("The log's actions are not whole numbers from 0, so give its spaces (--env)")
    count = max(int(actions.max()) + 1, _numbers("next_masks", columns.get("next_masks", [0])).shape[1])
    if _counts_from_zero(observations):
        return Spaces(int(np.nanmax([observations.max(), *following.ravel()])) + 1, count)
    flat = isinstance(columns["observations"], Flat)
    shape = (
        observations.shape[1:] if flat else checks.numeric("observations", columns["observations"]).shape[1:]
    )
    return Spaces(spaces.Box(-np.inf, np.inf, shape, np.float64), count)


def _missing(name: str, present: Iterable[Any]) -> ValueError:
    names = list(map(str, present))
    return ValueError(
        f"The log has no {name!r}.{checks.suggestion(name, names)} It needs {', '.join(REQUIRED)}, "
        f"and has {checks.show.repr(names)}."
    )


def _numbers(name: str, column: Any) -> Array:
    """[rows, coordinates]."""
    table = (
        np.column_stack(list(column.values())) if isinstance(column, Flat) else checks.numeric(name, column)
    )
    if not table.size:
        raise ValueError("The log has no rows")
    return table.reshape(len(table), -1)


def _has_parts(column: Any) -> bool:
    """Is it a list of dicts, or a dict of columns?"""
    example = column[0] if isinstance(column, list) and column else column
    return isinstance(example, Mapping) and not isinstance(example, Flat)


def _counts_from_zero(table: Array) -> bool:
    return table.shape[1] == 1 and bool((np.isfinite(table) & (table >= 0) & (table == table.round())).all())


def _is_minari(log: Any) -> bool:
    return hasattr(type(log), "iterate_episodes")


def _from_minari(dataset: Any) -> dict[str, Any]:
    """Minari keeps each episode apart, with one observation more than it has steps."""
    episodes = [episode for episode in dataset.iterate_episodes() if len(episode.rewards)]
    if not episodes:
        raise ValueError("The log has no rows")
    observations = [episode.observations for episode in episodes]
    return {
        "observations": _joined(observations, slice(None, -1)),
        "actions": _joined([episode.actions for episode in episodes], slice(None)),
        "rewards": np.concatenate([episode.rewards for episode in episodes]),
        "next_observations": _joined(observations, slice(1, None)),
        "terminated": np.concatenate([episode.terminations for episode in episodes]),
        "truncated": np.concatenate([episode.truncations for episode in episodes]),
        "episode": np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes]),
    }


def _joined(batches: list[Any], rows: slice) -> Any:
    """These rows of each batch, one after another. A Tuple's or a Dict's batch has a batch for each key."""
    first = batches[0]
    if isinstance(first, dict | tuple):
        keys = first if isinstance(first, dict) else range(len(first))
        return {key: _joined([batch[key] for batch in batches], rows) for key in keys}
    return np.concatenate([batch[rows] for batch in batches])


def _from_table(log: Any, decimal: str | None, encoding: str | None) -> dict[str, Any]:
    from tdkit.tables.opening import open_table
    from tdkit.tables.spelling import Spelling

    if decimal is not None:
        checks.choice("decimal", decimal, [".", ","])
    spelling = Spelling(decimal=decimal, encoding=encoding, advice=_NOT_A_NUMBER)
    with open_table(log, spelling, REQUIRED + OPTIONAL) as table:
        spread = {name: _spread(name, table.names) for name in _VECTORS if not table.matches(name)}
        spread = {name: parts for name, parts in spread.items() if parts}
        wants = {name: _want(name) for name in REQUIRED + OPTIONAL if table.matches(name)}
        for name in REQUIRED:
            if name not in wants and name not in spread:
                raise _missing(name, table.names)
        read = table.read(
            wants | {column: "number" for parts in spread.values() for column in parts.values()}
        )
    columns: dict[str, Any] = {name: read[name].values for name in wants}
    for name in _VECTORS:
        if name in spread:
            columns[name] = Flat({part: read[column].values for part, column in spread[name].items()})
        elif name in columns:
            columns[name] = Flat({str(i): values for i, values in enumerate(columns[name].T)})
    _pair_up(columns)
    return columns


def _want(name: str) -> str:
    if name in _VECTORS:
        return "vector"
    return {"episode": "id", "step": "time"}.get(name, "number")


def _spread(name: str, names: list[str]) -> dict[str, str]:
    """Columns such as observations_0, observations[1] or observations.speed, by the end of each name."""
    pattern = re.compile(name.replace("_", "[ _-]?") + r"(?:[ _./\[-]+|(?=\d))(.+?)\]?", re.IGNORECASE)
    parts = {found[1]: column for column in names if (found := pattern.fullmatch(column.strip()))}
    if all(part.isdecimal() for part in parts):
        return {part: parts[part] for part in sorted(parts, key=int)}
    return parts


def _pair_up(columns: dict[str, Any]) -> None:
    """Put the coordinates of the next observations in the order of the observations'."""
    now, following = columns["observations"], columns["next_observations"]
    if now.keys() == following.keys():
        columns["next_observations"] = Flat({part: following[part] for part in now})
    elif len(now) != len(following) or not all(part.isdecimal() for part in (*now, *following)):
        raise ValueError(
            f"The log's observations have the columns {checks.show.repr(list(now))}, but its "
            f"next_observations have {checks.show.repr(list(following))}"
        )


def _children(space: Any) -> dict[Any, Any]:
    return dict(space.spaces) if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))


def _coordinates(space: Any) -> int:
    if space.shape is None:
        return sum(map(_coordinates, _children(space).values()))
    return math.prod(space.shape)


def _batch(space: Any, table: Array) -> Any:
    if space.shape is not None:
        return table.reshape(len(table), *space.shape)
    children = _children(space)
    ends = np.cumsum([_coordinates(child) for child in children.values()])
    parts = np.split(table, ends[:-1], axis=1)
    return {key: _batch(child, part) for (key, child), part in zip(children.items(), parts, strict=True)}
