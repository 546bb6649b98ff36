"""An environment as JSON and arrays, from which the very same problem can be rebuilt.

A recipe comes from a file, so it is not trusted: it can name only an id that is already registered, and
text reaches only the constructors that are known not to take it for a path.
"""

from typing import Any

import gymnasium
import numpy as np

from tdkit.core import checks
from tdkit.envs import known, spaces
from tdkit.envs.grid import Grid
from tdkit.envs.making import make
from tdkit.envs.mdp import MDP
from tdkit.envs.model import Model

_TAKE_TEXT = ("gymnasium.envs.toy_text.", "tdkit.envs.")


def of_spaces(given: spaces.Spaces) -> dict[str, Any] | None:
    """The recipe for `td.Spaces`, or None if a space is of a kind that cannot be saved."""
    observations, actions = spaces.to_plain(given.observations), spaces.to_plain(given.actions)
    if observations is None or (actions is None and given.actions is not None):
        return None
    return {"kind": "spaces", "observations": observations, "actions": actions}


def of_id(id: str) -> dict[str, Any]:
    """The recipe for an id, as it is registered."""
    return {"kind": "id", "id": id, "options": {}}


def of_env(env: Any, facts: known.Known) -> dict[str, Any] | None:
    """The recipe for an environment: its id and options, or else its table. None if neither will do."""
    inner = env.unwrapped
    if not known.transparent(env):
        return None
    recipe = _registered(inner)
    familiar = isinstance(inner, MDP) or known.reader_of(inner) is not None
    if recipe is not None and (not familiar or _rebuilds_as(recipe, facts)):
        return recipe
    if facts.model is None or facts.model.disguises is not None or facts.twin is not None:
        return None
    grid = facts.grid and {"cells": facts.grid.cells, "moves": facts.grid.moves}
    return {"kind": "mdp", "model": facts.model.plain(), "grid": grid}


def rebuild(recipe: dict[str, Any], limit: int | None) -> Any:
    """The environment, or the `Spaces`, that a recipe describes."""
    kind = checks.choice("The kind of environment", recipe["kind"], ["spaces", "mdp", "id"])
    if kind == "spaces":
        actions = recipe["actions"] and spaces.from_plain(recipe["actions"])
        return spaces.Spaces(spaces.from_plain(recipe["observations"]), actions)
    if kind == "mdp":
        mdp = MDP.from_model(Model.from_plain(recipe["model"]))
        if grid := recipe["grid"]:
            mdp.grid = Grid(grid["cells"], tuple((row, column) for row, column in grid["moves"]))
        return mdp
    id, options = registered_id(recipe), recipe["options"]
    if not _safe(id, options):
        raise ValueError(f"A saved file may not set {checks.show.repr(options)} on {id}. Pass env= yourself.")
    return make(id, max_episode_steps=limit or -1, **options)


def registered_id(recipe: dict[str, Any]) -> str:
    """A recipe's id. Refuses one that is not registered, since making it could import a module."""
    id = recipe["id"]
    if not isinstance(id, str) or ":" in id or id not in gymnasium.registry:
        raise ValueError(
            f"The environment {checks.show.repr(id)} is not registered. Import its package, or pass env=."
        )
    return id


def _registered(inner: Any) -> dict[str, Any] | None:
    """The recipe of id and options that made this environment, if they can be saved."""
    spec = inner.spec
    entry = spec and gymnasium.registry.get(spec.id)
    if not entry or entry.entry_point != spec.entry_point or entry.additional_wrappers:
        return None
    given = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
    frozen_lake = known.reader_of(inner) and type(inner).__name__ == "FrozenLakeEnv"
    if frozen_lake and given.get("map_name", "") is None:
        given["desc"] = ["".join(row) for row in inner.desc.astype(str)]  # it was drawn at random
    options = {
        key: value
        for key, value in given.items()
        if key not in entry.kwargs or not _plain(value, text=True) or value != entry.kwargs[key]
    }
    return of_id(spec.id) | {"options": options} if _safe(spec.id, options) else None


def _safe(id: str, options: dict[str, Any]) -> bool:
    """May a file pass these options to the id's constructor?"""
    text = str(gymnasium.registry[id].entry_point).startswith(_TAKE_TEXT)
    reserved = {"id", "render_mode", "max_episode_steps", "disable_env_checker"}
    return not reserved & options.keys() and _plain(options, text)


def _plain(value: Any, text: bool) -> bool:
    """Does JSON bring it back as it was? A tuple comes back as a list, which only known classes accept."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _plain(item, text) for key, item in value.items())
    if isinstance(value, list) or (text and isinstance(value, tuple)):
        return all(_plain(item, text) for item in value)
    return isinstance(value, int | float | np.integer | None) or (text and isinstance(value, str))


def _rebuilds_as(recipe: dict[str, Any], facts: known.Known) -> bool:
    with rebuild(recipe, None) as rebuilt:
        return _same(facts, known.examine(rebuilt))


def _same(ours: known.Known, rebuilt: known.Known) -> bool:
    """Was the environment left as it was made?"""
    if ours.model is not None and rebuilt.model is not None:
        theirs = rebuilt.model.plain()
        return all(np.array_equal(array, theirs[name]) for name, array in ours.model.plain().items())
    if ours.twin is not None and rebuilt.twin is not None:
        return repr(ours.twin()) == repr(rebuilt.twin())
    return not (rebuilt.model or rebuilt.twin or ours.model or ours.twin)
