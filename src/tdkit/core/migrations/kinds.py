"""The kinds of change that a saved file can be carried through."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias


class Added(NamedTuple):
    """A part gained a field of state. An older file leaves it as it is in a fresh learner."""

    part: str
    """The class's name. Its subclasses, users' included, are migrated too."""
    field: str


class Renamed(NamedTuple):
    """A part's field of state got a new name."""

    part: str
    old: str
    new: str


class Rewritten(NamedTuple):
    """Any other change, such as to options or to a predictor, as a function that edits a file's content.

    It runs before any `Added` or `Renamed`, so it sees a learner's state under the paths that were saved.
    """

    kind: str
    """Of the file: "learner" or "predictor"."""
    edit: Callable[[dict[str, Any]], None]


Migration: TypeAlias = Added | Renamed | Rewritten
