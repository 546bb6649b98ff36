"""Walks a value, and what it is made of, into nested lists of numbers and text that can be hashed."""

import dataclasses
import hashlib
import io
import logging
import numbers
import random
import threading
import types
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import gymnasium
import numpy as np

from tdkit.core.compiler import Part
from tdkit.core.fingerprints import released
from tdkit.core.fingerprints.definitions import (
    closure_of,
    contents,
    data_read_by,
    editable,
    globals_of,
    named,
)
from tdkit.core.options import Configured

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random  # every draw changes them
_INERT = type(threading.Lock()), type(threading.RLock()), logging.Logger  # they hold nothing of a problem
_SCALARS = {int, float, bool, str, type(None)}
_DEEPEST = 40


class UnseenError(Exception):
    """Part of a value is out of sight, in a file, another process or a C library. The text names its type."""


def fingerprint(value: Any) -> str:
    """Sixteen hex digits that name a value, its code included, as every release of tdkit names it.

    What Python keeps outside an object's `__dict__`, such as a data frame's numbers, is not in it.
    """
    return _digest(_Outliner().outline(value))


def of_everything(value: Any, outside: Iterable[Any] = ()) -> str:
    """A digest of all of a value: its data, its code and the data that the code reads.

    References to the objects `outside` are not followed. Raises UnseenError if anything cannot be read.
    """
    return _CodeAndData(outside).digest(value)


def of_data(value: Any, outside: Iterable[Any] = ()) -> str:
    """Like `of_everything`, but code counts by its name, so that another version of Python agrees."""
    return _Data(outside).digest(value)


def _digest(outline: Any) -> str:
    return hashlib.sha256(repr(outline).encode()).hexdigest()[:16]


def _same(first: Any, second: Any) -> bool:
    return first is second or fingerprint(first) == fingerprint(second)


class _Outliner:
    """Sweeps' folders are keyed by what this gives, so it must never change."""

    def __init__(self) -> None:
        self._open: set[int] = set()  # the values that contain the present one

    def outline(self, value: Any) -> Any:
        if id(value) in self._open or len(self._open) > _DEEPEST or isinstance(value, _GENERATORS):
            return None
        self._open.add(id(value))
        outline = self._by_kind(value)
        self._open.remove(id(value))
        return outline

    def _by_kind(self, value: Any) -> Any:
        outline = self.outline
        match value:
            case None | str() | bytes() | PurePath():
                return repr(value)
            case np.timedelta64() if not isinstance(value.item(), int):  # NumPy calls it an integer
                return str(value)
            case np.ndarray() if value.dtype.hasobject and not value.ndim:
                return outline(value.item())
            case numbers.Integral() | np.bool_():
                return int(value)
            case numbers.Real():
                return int(float(value)) if float(value).is_integer() else float(value)
            case np.ndarray() if not value.dtype.hasobject:
                return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case list() | tuple() | range() | np.ndarray():
                return list(map(outline, value))
            case set() | frozenset():
                return sorted(repr(outline(item)) for item in value)
            case Mapping():
                return sorted((repr(outline(key)), repr(outline(item))) for key, item in value.items())
            case types.ModuleType():
                return value.__name__
            case types.CodeType():
                return outline([value.co_code, value.co_consts, value.co_names])
            case types.FunctionType():
                return outline(self._function(value))
            case types.MethodType():
                return outline([value.__func__, value.__self__])
            case partial():
                return outline([value.func, value.args, value.keywords])
            case type():
                return outline(self._class(value))
            case Configured():  # a learner, as a policy: its caches come and go as it is read
                options, state = released.learner_options(value, _same), released.learner_state(value, _same)
                return outline([type(value), options, state])
            case Part():
                return outline([type(value), released.part_fields(value, _same)])
            case gymnasium.Space():
                return self._space(value)
        if dataclasses.is_dataclass(value):
            return outline([type(value), released.dataclass_fields(value, _same)])
        if hasattr(value, "detach") and hasattr(value, "numpy"):  # a tensor
            return outline(value.detach().cpu().numpy())
        return outline(self._object(value))

    def _function(self, function: types.FunctionType) -> list[Any]:
        code = function.__qualname__ if named(function) else function.__code__
        uses = globals_of(function) if editable(function) else {}
        return [code, function.__defaults__, function.__kwdefaults__, closure_of(function), uses]

    def _class(self, cls: type) -> list[Any]:
        return [released.class_name(cls), contents(cls)]

    def _space(self, space: gymnasium.Space[Any]) -> Any:
        return repr(space)

    def _object(self, value: Any) -> list[Any]:
        return [type(value), getattr(value, "__name__", None), released.attributes(value)]


class _Data(_Outliner):
    """Misses no data, and visits each object once, however many others refer to it."""

    def __init__(self, outside: Iterable[Any]) -> None:
        # By id. Each value is kept, so that its id is not given to another.
        self._seen: dict[int, tuple[Any, str | None]] = {id(each): (each, None) for each in outside}

    def digest(self, value: Any) -> str:
        try:
            return _digest(self.outline(value))
        except UnseenError:
            raise
        except Exception as error:  # nested too deeply, or one of the odd objects that C libraries make
            raise UnseenError(f"an object of {type(value)} that cannot be read ({error!r})") from None

    def outline(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return self._by_kind(value)
        if type(value) in (list, tuple) and set(map(type, value)) <= _SCALARS:  # far quicker, for long ones
            return _digest(list(value))
        if isinstance(value, _GENERATORS + _INERT):
            return None
        if id(value) not in self._seen:
            self._seen[id(value)] = value, None
            self._seen[id(value)] = value, _digest(self._by_kind(value))
        return self._seen[id(value)][1]

    def _function(self, function: types.FunctionType) -> list[Any]:
        return [function.__qualname__, function.__defaults__, function.__kwdefaults__, closure_of(function)]

    def _class(self, cls: type) -> list[Any]:
        return [released.class_name(cls)]

    def _space(self, space: gymnasium.Space[Any]) -> Any:
        """A repr leaves out the middle of a long array."""
        names = "n", "nvec", "start", "low", "high", "spaces", "shape"
        return self.outline([type(space), str(space.dtype), [getattr(space, name, None) for name in names]])

    def _object(self, value: Any) -> list[Any]:
        cls = type(value)
        if isinstance(value, io.IOBase) and not getattr(value, "closed", False) and not value.readable():
            return [cls]  # a log
        if getattr(cls, "__module__", "").startswith(("pandas", "polars")) and hasattr(value, "to_numpy"):
            return _of_frame(value)
        if hasattr(value, "__wrapped__"):  # a cached or compiled function
            return [cls, value.__wrapped__]
        if isinstance(value, gymnasium.Env) or (_all_in_dict(cls) and not hasattr(cls, "__del__")):
            return [cls, released.attributes(value)]
        return [cls, *_as_pickled(value)]


class _CodeAndData(_Data):
    def _function(self, function: types.FunctionType) -> list[Any]:
        if not editable(function):
            return _Outliner._function(self, function)
        return [contents(function), data_read_by(function)]

    def _class(self, cls: type) -> list[Any]:
        if not editable(cls):
            return super()._class(cls)
        return [released.class_name(cls), contents(cls), data_read_by(cls)]


def _all_in_dict(cls: type) -> bool:
    """Is it written in Python throughout, and without slots?"""
    immutable_type, heap_type = 1 << 8, 1 << 9  # CPython's flags; a class statement sets only the second
    return all(
        base.__flags__ & (immutable_type | heap_type) == heap_type
        and not vars(base).get("__slots__")
        and not isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        for base in cls.__mro__[:-1]
    )


def _of_frame(value: Any) -> list[Any]:
    """A frame or a column, by its labels and values. Its attributes depend on how it was built and used."""
    labels = getattr(value, "index", None)
    if len(getattr(value, "shape", ())) == 2:
        columns = [column for _, column in value.items()] if labels is not None else value.get_columns()
        return [list(value.columns), labels, [column.to_numpy() for column in columns]]
    return [labels, np.asarray(value.to_numpy())]


def _as_pickled(value: Any) -> list[Any]:
    """What pickle would keep of an object, which is how C types and slots show their contents."""
    unseen = UnseenError(f"an object of {type(value)}")
    if hasattr(type(value), "__del__") and not isinstance(value, io.BytesIO | io.StringIO):
        raise unseen  # it stands for something outside the process, by a number that says nothing of it
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        if hasattr(value, "pattern") or hasattr(value, "__name__"):  # a regular expression, a NumPy ufunc
            return [repr(value)]
        raise unseen from None
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    return [arguments, state, list(items or ()), list(pairs or ())]
