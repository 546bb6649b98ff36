"""Tells whether an environment is the one that its constructor makes, by comparing their attributes.

Episodes change attributes too, so the class's code is read to see which. Those that `reset` writes are state.
Others that episodes may change count as they were when tdkit first saw the environment.
"""

import inspect
import os
from functools import lru_cache
from typing import Any, NamedTuple

from tdkit.core import fingerprints
from tdkit.core.fingerprints.bytecode import changed_by, with_nested

UNSEEN = "unseen"
"""Stands for the digest of an attribute that cannot be read, such as a socket or a C library's object."""
_BOOKKEEPING = {"spec", "metadata", "render_mode", "_ezpickle_args", "_ezpickle_kwargs", "_np_random_seed"}
_VALUES = ("builtins", "collections", "numpy", "pandas", "gymnasium")  # whose objects do not change unasked

Settings = dict[str, list[str]]
"""For each attribute that matters, the digests of the values that a new environment may have for it."""


class Baseline(NamedTuple):
    """An environment as tdkit first saw it."""

    digests: dict[str, str]
    as_made: bool
    """Is it certain that no episode had begun?"""


def baseline(inner: Any) -> Baseline:
    """Record an unwrapped environment's attributes."""
    return Baseline(digests(inner), as_made=unstarted(inner))


def attributes(layer: Any) -> dict[str, Any]:
    """What an environment or a wrapper holds, less Gymnasium's records and paths on this machine."""
    return {
        name: value
        for name, value in vars(layer).items()
        if name not in _BOOKKEEPING and not (isinstance(value, str) and os.path.isabs(value))
    }


def digests(layer: Any) -> dict[str, str]:
    """A digest of each attribute."""
    found = {}
    for name, value in attributes(layer).items():
        try:
            found[name] = fingerprints.of_data(value, outside=[layer])
        except fingerprints.UnseenError:
            found[name] = UNSEEN
    return found


def settings(inner: Any, first: Baseline) -> Settings:
    """What another environment must be made with, to be the same problem as this one is now."""
    state, stepped = state_of(type(inner)), written_by(type(inner), "step")
    found = {}
    for name, now in digests(inner).items():
        before = first.digests.get(name)
        if name in state:
            if first.as_made and before:
                found[name] = [before]
        elif name in stepped:
            if before:
                found[name] = [now, before]
        elif before and _is_helper(vars(inner)[name]):
            found[name] = [now, before]  # a helper, such as a simulator, which its own methods may change
        else:
            found[name] = [now]
    return found


def without_unseen(wanted: Settings) -> Settings:
    """For an environment that nobody but its constructor can have set up."""
    return {name: allowed for name, allowed in wanted.items() if UNSEEN not in allowed}


def difference(wanted: Settings, inner: Any) -> str | None:
    """The name of an attribute in which a new environment differs, or may differ; None if there is none."""
    made, stepped = digests(inner), written_by(type(inner), "step")
    for name, allowed in wanted.items():
        if name not in made and name in stepped:
            continue
        if UNSEEN in allowed or made.get(name) not in allowed:
            return name
    return None


def state_of(cls: type) -> frozenset[str]:
    """The attributes that belong to an episode or to a window, and not to the problem."""
    return written_by(cls, "reset", "render", "close") | {"_np_random"}


def _is_helper(value: Any) -> bool:
    return getattr(type(value), "__module__", "").split(".")[0] not in _VALUES


def unstarted(inner: Any) -> bool:
    """Is there no sign of an episode: no generator, and no attribute that only `reset` makes?"""
    made_by_reset = written_by(type(inner), "reset") - written_by(type(inner), "__init__")
    return getattr(inner, "_np_random", None) is None and made_by_reset.isdisjoint(vars(inner))


def written_by(cls: type, *methods: str) -> frozenset[str]:
    """The attributes that these methods, or those that they call on the same class, assign or alter."""
    return _written_by((cls, *methods))


@lru_cache(maxsize=256)
def _written_by(question: tuple[Any, ...]) -> frozenset[str]:
    cls, *methods = question
    reached, written = list(methods), set()
    for name in reached:
        for base in cls.__mro__:
            member = vars(base).get(name)
            function = inspect.unwrap(member.fget if isinstance(member, property) else member)  # type: ignore[arg-type]
            if inspect.isfunction(function):
                written |= {each[1:] for each in changed_by(function.__code__) if each.startswith(".")}
                called = {each for code in with_nested(function.__code__) for each in code.co_names}
                reached += sorted(called - {*reached, "__init__"})
    return frozenset(written)
