"""The state of a tree of parts, as it is saved: each scalar and array under the path of its field."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tdkit.core import checks, migrations
from tdkit.core.compiler.parts import Part, describe, walk
from tdkit.core.origin import is_built_in


def state_fields(root: Part) -> Iterator[tuple[str, Part, str]]:
    """The path, owner and field name of every scalar and array of state."""
    for prefix, part in walk(root):
        for field in part._fields:
            if field.saved and (field.scalar or isinstance(getattr(part, field.name), np.ndarray)):
                yield prefix + field.name, part, field.name


def get_state(root: Part) -> dict[str, Any]:
    """Every scalar and array of state, by a path such as "rule.weights.w". The arrays are not copies."""
    return {path: part.get_saved(name) for path, part, name in state_fields(root)}


def put_state(root: Part, state: dict[str, Any], version: int) -> None:
    """Give a fresh part the state from a file of this format version.

    The state must fit the part, and be safe for compiled code to run on.
    """
    state, fields = _migrated(root, state, version), list(state_fields(root))
    if unmatched := state.keys() ^ {path for path, _, _ in fields}:
        raise ValueError(f"The saved state does not fit this learner: they differ in having {min(unmatched)}")
    for path, part, name in fields:
        fresh, saved = getattr(part, name), state[path]
        first_axis = 1 if name in part.growing else 0  # the length of those is for `consistent` to judge
        if describe(fresh) != describe(saved) or np.shape(fresh)[first_axis:] != np.shape(saved)[first_axis:]:
            raise ValueError(
                f"The saved state does not fit this learner: its {path} is {_outline(saved)}, where the "
                f"features and environment given call for {_outline(fresh)}"
            )
        if type(saved) is int:
            checks.integer(path, saved, -(2**63))
        part.put_saved(name, saved)
    for prefix, part in walk(root):
        if not part.consistent():
            raise ValueError(f"The saved state is damaged: {prefix or 'the agent'} contradicts itself")


def has_fields_of(root: Part, state: dict[str, Any], version: int) -> bool:
    """Was this state saved from a part with the same fields?"""
    return _migrated(root, state, version).keys() == get_state(root).keys()


def _migrated(root: Part, state: dict[str, Any], version: int) -> dict[str, Any]:
    """Walks from the root down, so that a part's path is up to date before its own fields are looked at."""
    steps = migrations.since(version)
    if not steps:
        return state
    new_fields: list[str] = []
    for prefix, part in walk(root):
        classes = {cls.__name__ for cls in type(part).__mro__ if is_built_in(cls)}
        added: set[str] = set()
        for step in steps:
            if isinstance(step, migrations.Added) and step.part in classes:
                added.add(step.field)
            elif isinstance(step, migrations.Renamed) and step.part in classes:
                state = _renamed(state, prefix + step.old, prefix + step.new)
                added = {step.new if name == step.old else name for name in added}
        new_fields += [prefix + name for name in added]
    # Fresh values already have today's names, so they join only once all renaming is over.
    fresh = get_state(root)
    return {path: fresh[path] for field in new_fields for path in fresh if _within(path, field)} | state


def _renamed(state: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {
        new + path.removeprefix(old) if _within(path, old) else path: value for path, value in state.items()
    }


def _within(path: str, field: str) -> bool:
    """Is `path` this field or, if the field holds a part, one of that part's?"""
    return path == field or path.startswith(field + ".")


def _outline(value: Any) -> str:
    return f"{np.asarray(value).dtype} of shape {np.shape(value)}"
