"""A learner as JSON and arrays: its class's name, its options, its problem and its state."""

import copy
import dataclasses
from functools import cached_property
from typing import Any, Self

import numpy as np

from tdkit import features, schedules
from tdkit.core import storage
from tdkit.core.files import PathLike
from tdkit.core.locking import Unchanging
from tdkit.core.options import Configured
from tdkit.core.origin import is_built_in

KIND = "learner"
_DESCRIPTIONS = {name: getattr(home, name) for home in (features, schedules) for name in home.__all__}


class Saveable(Configured):
    """Can be saved, copied and pickled. Cached properties are left out, so they may hold addresses."""

    def save(self, path: PathLike) -> None:
        """Write a file that `td.load` resumes from. An existing file is replaced atomically."""
        cls, options, needs = type(self), {}, []
        for name, value in self._options.items():
            try:
                options[name] = _plain(value)
            except TypeError:
                needs.append(name)
        subject = self._subject()
        if subject["problem"] is None:
            needs.append("env")
        if not is_built_in(cls):
            needs.append("cls")
        content = {"class": cls.__name__, "options": options, "needs": needs, "subject": subject}
        storage.write(path, KIND, content | {"state": self._state()})

    @classmethod
    def restore(cls, saved: storage.Saved, env: Any = None, **code: Any) -> Self:
        """What `td.load` calls."""
        content = saved.content
        options = {name: _revived(value) for name, value in content["options"].items()}
        restored = cls._remake(content["subject"], env, options | code)
        restored._resume(content["state"], saved.version)
        return restored

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # two learners that shared their weights would corrupt each other

    def __getstate__(self) -> dict[str, Any]:
        cached = self._cached()
        state = {name: value for name, value in vars(self).items() if name not in cached}
        state.pop("_unchanged", None)  # a copy has one, and it must come last
        return state | {"_unchanged": Unchanging(self, self._steps_so_far)}

    def _steps_so_far(self) -> int:
        """0 for whatever learns by replacing its state, and not by altering it."""
        return 0

    def _drop_cached(self) -> None:
        for name in self._cached():
            del vars(self)[name]

    def _cached(self) -> list[str]:
        return [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]

    def _subject(self) -> dict[str, Any]:
        """What it learns about. Its "problem" is None if that cannot be saved."""
        raise NotImplementedError

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _resume(self, state: dict[str, Any], version: int) -> None:
        raise NotImplementedError


def _plain(value: Any) -> Any:
    """Raises TypeError for code."""
    if isinstance(value, str | int | float | np.number | np.ndarray | None):
        return value
    if isinstance(value, list | tuple | range):
        return {"kind": "tuple", "values": [_plain(item) for item in value]}
    if _DESCRIPTIONS.get(type(value).__name__) is not type(value):
        raise TypeError
    fields = {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return {"kind": type(value).__name__, "values": fields}


def _revived(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    kind, values = plain["kind"], plain["values"]
    if kind == "tuple":
        return tuple(map(_revived, values))
    if kind == "Table":
        return features.Table(values["values"])
    return _DESCRIPTIONS[kind](**{name: _revived(value) for name, value in values.items()})
