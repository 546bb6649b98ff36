"""What a user's class or function is made of: its code, and the code and constants that it refers to."""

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
from tdkit.core.fingerprints.bytecode import changed_by, names_in, with_nested
from tdkit.core.fingerprints.released import later_part_fields
from tdkit.core.options import Option

_BY_NAME = {"tdkit", "gymnasium", "builtins", "numpy", "scipy", "torch", "typing", "abc"}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MACHINERY = {"._abc_impl", "._fields", "._names", "._defaults", ".declared"}  # that base classes put there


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
    read, there = names_in(function.__code__, "LOAD_GLOBAL"), function.__globals__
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
    code, constants = [], []
    assigned: set[str] = set()
    for each in _reached(definition):
        if inspect.isfunction(each):
            code.append(each.__code__)
            assigned |= names_in(each.__code__, "STORE_GLOBAL", "STORE_DEREF")
            assigned |= {f".{name}" for name in names_in(each.__code__, "STORE_ATTR")}
        constants += [(name, value) for name, value in _members(each) if _constant(value)]
    return code + [(name, value) for name, value in constants if name not in assigned]


def data_read_by(definition: Any) -> list[tuple[str, Any]]:
    """What `contents` leaves out of the user's own code: the lists, dicts, frames and other objects that it
    reads, and what it reaches as `module.name`. Those that it changes are still left out.
    """
    own = [each for each in _reached(definition) if editable(each)]
    codes = [each.__code__ for each in own if inspect.isfunction(each)]
    changed = set().union(*map(changed_by, codes))
    attributes = sorted({name for code in codes for each in with_nested(code) for name in each.co_names})
    read = []
    for name, value in (member for each in own for member in _members(each)):
        if inspect.ismodule(value):
            if _users_module(value):
                read += [(f"{name}.{each}", vars(value)[each]) for each in attributes if each in vars(value)]
        elif not (name in changed or name in _MACHINERY or _constant(value) or _is_code(value)):
            read.append((name, value))
    return [(name, value) for name, value in read if "." + name.rpartition(".")[2] not in changed]


def _reached(definition: Any) -> list[Any]:
    """A class or function, and the user's others that it refers to, directly or not."""
    reached: list[Any] = [definition]
    for each in reached:
        for _, value in _members(each):
            for found in _definitions(value):
                wanted = editable(found) or (inspect.isclass(each) and not named(found))
                if wanted and not any(found is seen for seen in reached):
                    reached.append(found)
    return reached


def _users_module(module: types.ModuleType) -> bool:
    """Libraries may also be installed for one user, or in the Python that an environment is built on."""
    file = getattr(module, "__file__", None) or ""
    is_installed = file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file
    return bool(file) and not is_installed and module.__name__.split(".")[0] not in _BY_NAME


def _is_code(value: Any) -> bool:
    """A class, a function or a descriptor, such as a property or a slot."""
    return inspect.isclass(value) or hasattr(type(value), "__get__")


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
    if inspect.ismodule(value):  # asking a lazy one for any attribute would import it, or fail
        return
    for each in (value, *(getattr(value, name, None) for name in ("__wrapped__", "fget", "func"))):
        if inspect.isfunction(each) or inspect.isclass(each):
            yield each


def _constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_constant, value))
    return isinstance(value, numbers.Real | str | np.ndarray | Space | None)
