"""What a user's class or function is made of: its code, and the code and constants that it refers to."""

import dis
import inspect
import numbers
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space

from tdkit.core.compiler import Part
from tdkit.core.options import Option
from tdkit.experiments.sweep.released import later_part_fields

_BY_NAME = {"tdkit", "gymnasium", "builtins", "numpy", "scipy", "torch", "typing", "abc"}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def named(definition: Any) -> bool:
    """Is this class or function known by its name alone? Any other is known by its code."""
    return str(getattr(definition, "__module__", "")).split(".")[0] in _BY_NAME


def editable(definition: Any) -> bool:
    """Is it the user's own? What an installed library's code refers to is not followed: it has no end."""
    file = getattr(sys.modules.get(getattr(definition, "__module__", "")), "__file__", None) or ""
    return not named(definition) and not file.startswith(_LIBRARIES)


def globals_of(function: types.FunctionType) -> dict[str, Any]:
    """The globals that a function reads, by name.

    `inspect.getclosurevars` misses nested code, and mistakes attributes for globals.
    """
    read, there = _names(function.__code__, "LOAD_GLOBAL"), function.__globals__
    return {name: there[name] for name in sorted(read) if name in there}


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    """The variables that a function takes from the functions around it, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def contents(definition: Any) -> list[Any]:
    """The code and constants of a class or function, and of the user's others that it reaches.

    Lists, dicts and whatever that code assigns to are left out: they may be logs or counters.
    """
    reached: list[Any] = [definition]
    code, constants, assigned = [], [], set()
    for each in reached:
        if inspect.isfunction(each):
            code.append(each.__code__)
            assigned |= _names(each.__code__, "STORE_GLOBAL", "STORE_DEREF")
            assigned |= {f".{name}" for name in _names(each.__code__, "STORE_ATTR")}
        for name, value in _members(each):
            if _constant(value):
                constants.append((name, value))
            for found in _definitions(value):
                wanted = editable(found) or (inspect.isclass(each) and not named(found))
                if wanted and not any(found is seen for seen in reached):
                    reached.append(found)
    return code + [pair for pair in constants if pair[0] not in assigned]


def _members(definition: Any) -> Iterator[tuple[str, Any]]:
    """What a function refers to, or a class holds. The name of an attribute starts with a dot."""
    if inspect.isfunction(definition):
        yield "", (*(definition.__defaults__ or ()), *(definition.__kwdefaults__ or {}).values())
        yield from (closure_of(definition) | globals_of(definition)).items()
        return
    for cls in (base for base in definition.__mro__ if not named(base)):
        later = later_part_fields(cls) if issubclass(cls, Part) else set()
        for name, member in vars(cls).items():
            if isinstance(member, Option):
                yield f"option {name}", member.default
            elif name == "_fields" and later:
                yield f".{name}", tuple(field for field in member if field.name not in later)
            elif inspect.isfunction(member) or not name.startswith("__"):
                yield f".{name}", member
        if issubclass(cls, Part):
            yield from ((name, value) for name, value in cls._defaults.items() if name not in later)


def _definitions(value: Any) -> Iterator[Any]:
    """The classes and functions behind a value, looking through decorators and properties."""
    for each in (value, *(getattr(value, name, None) for name in ("__wrapped__", "fget", "func"))):
        if inspect.isfunction(each) or inspect.isclass(each):
            yield each


def _constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_constant, value))
    return isinstance(value, numbers.Real | str | np.ndarray | Space | None)


def _names(code: types.CodeType, *operations: str) -> set[str]:
    """The names on which this code, or code nested in it, performs these bytecode operations."""
    nested = [_names(each, *operations) for each in code.co_consts if isinstance(each, types.CodeType)]
    return {each.argval for each in dis.get_instructions(code) if each.opname in operations}.union(*nested)
