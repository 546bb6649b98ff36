"""From the learners and the grid that a user lists to the settings of a sweep."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdkit import methods
from tdkit.core import checks
from tdkit.core.arrays import Ints
from tdkit.experiments.results.labels import Cell, cell, label
from tdkit.learners.method import Method

MOST_SETTINGS, MOST_RUNS = 100_000, 10_000_000


class Setting(NamedTuple):
    """A learner with all of its options but the seed."""

    cls: type[Method]
    options: dict[str, Any]
    row: dict[str, Cell]
    """As tables show it: "algorithm", and each grid key that the learner has."""


def expand(algorithms: Any, grid: Any, fixed: dict[str, Any]) -> list[Setting]:
    """Each learner at each point of the grid. An option goes to those learners that have it."""
    learners, grids = _learners(algorithms), _grids(grid)
    known = {name for cls, _ in learners.values() for name in cls.declared}
    for name in [*fixed, *(key for axes in grids for key in axes)]:
        if name == "seed":
            raise ValueError("seed cannot be in the grid: pass seeds=, a count or a list")
        if name not in known:
            raise TypeError(
                f"{' and '.join(learners)} {'have' if len(learners) > 1 else 'has'} no option {name!r}."
                f"{checks.suggestion(name, known)} The options are {', '.join(sorted(known))}."
            )
    size = len(learners) * sum(math.prod(map(len, axes.values())) for axes in grids)
    if size > MOST_SETTINGS:
        raise ValueError(f"A sweep may have {MOST_SETTINGS:,} settings, and this has {size:,}. Split it.")
    shown = _cells(grids)
    settings: dict[tuple[Any, ...], Setting] = {}
    for (name, (cls, own)), axes in itertools.product(learners.items(), grids):
        if twice := axes.keys() & (fixed | own).keys():
            raise ValueError(f"{min(twice)} is given both in the grid and on its own: keep one of them")
        base = {key: value for key, value in fixed.items() if key in cls.declared} | own
        keys = [key for key in axes if key in cls.declared]
        for values in itertools.product(*(axes[key] for key in keys)):
            point = dict(zip(keys, values, strict=True))
            row = {"algorithm": name, **{key: shown[key][id(value)] for key, value in point.items()}}
            settings.setdefault(tuple(sorted(row.items())), Setting(cls, base | point, row))
    return list(settings.values())


def _learners(algorithms: Any) -> dict[str, tuple[type[Method], dict[str, Any]]]:
    """By label: each learner's class, and the options that `functools.partial` gave it."""
    if isinstance(algorithms, Mapping):
        listed = [_learner(given) for given in algorithms.values()]
        names = [str(name) for name in algorithms]
    else:
        listed = [_learner(given) for given in _listed(algorithms)]
        names = [
            label({"algorithm": cls.__name__} | {key: cell(value) for key, value in own.items()})
            for cls, own in listed
        ]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"algorithms must list one or more learners, each of them once, not {names}")
    return dict(zip(names, listed, strict=True))


def _learner(given: Any) -> tuple[type[Method], dict[str, Any]]:
    own = given.keywords if isinstance(given, partial) and not given.args else {}
    if own:
        cls = given.func
    elif isinstance(given, str):
        cls = methods.find(given)
    else:
        cls = given
    if not (isinstance(cls, type) and issubclass(cls, Method)) or "seed" in own:
        raise TypeError(
            "algorithms must be classes such as td.Sarsa, their names, or functools.partial of them without "
            f"a seed, not {checks.show.repr(given)}"
        )
    return cls, own


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _grids(grid: Any) -> list[dict[str, Sequence[Any]]]:
    grids = _listed({} if grid is None else grid)
    if not grids or not all(isinstance(axes, Mapping) for axes in grids):
        raise TypeError(f"grid must be a dict such as {{'alpha': [0.1, 0.5]}}, not {checks.show.repr(grid)}")
    return [{key: _axis(key, values) for key, values in axes.items()} for axes in grids]


def _axis(key: str, values: Any) -> Sequence[Any]:
    if isinstance(values, str | Mapping | set) or not hasattr(values, "__iter__"):
        raise TypeError(f"grid[{key!r}] must be a list of values, not {checks.show.repr(values)}")
    listed = list(itertools.islice(values, MOST_SETTINGS + 1))
    if not listed:
        raise ValueError(f"grid[{key!r}] has no values")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def _cells(grids: list[dict[str, Sequence[Any]]]) -> dict[str, dict[int, Cell]]:
    """Each value's cell, by the value's id. Values that would look alike, as lambdas do, are numbered."""
    shown: dict[str, dict[int, Cell]] = {}
    alike: dict[tuple[str, Cell], list[Any]] = {}
    for key, value in ((name, each) for axes in grids for name in axes for each in axes[name]):
        text = cell(value)
        others = alike.setdefault((key, text), [])
        place = next((i for i, other in enumerate(others) if _same(value, other)), len(others))
        if place == len(others):
            others.append(value)
        shown.setdefault(key, {})[id(value)] = f"{text} ({place + 1})" if place else text
    return shown


def _same(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except ValueError:  # arrays
        return False


def seed_list(seeds: Any, seed: int | None, settings: int) -> Ints:
    """The sweep's seeds, sorted. A count gives 0, 1, 2 ... or, with `seed`, a series that shares none."""
    counted = isinstance(seeds, numbers.Number | str) or not hasattr(seeds, "__len__")
    count = checks.integer("seeds", seeds if counted else len(seeds), 1)
    if count * settings > MOST_RUNS:
        raise ValueError(f"A sweep may have {MOST_RUNS:,} runs, and this has {count * settings:,}. Split it.")
    if counted:
        return np.arange(count) + MOST_RUNS * checks.integer("seed", seed or 0, 0, 2**38)
    if seed is not None:
        raise ValueError(
            "seed= chooses the seeds when seeds= is a count. With a list of seeds, leave it out."
        )
    listed = np.unique([checks.integer("seeds", each, 0, 2**62) for each in seeds])
    if len(listed) < count:
        raise ValueError("seeds lists a seed twice, and its runs would count double")
    return listed
