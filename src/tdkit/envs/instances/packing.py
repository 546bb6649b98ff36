"""Copies an environment attribute by attribute, where `copy.deepcopy` could give another problem.

`deepcopy` lets a class rebuild itself from its constructor, as MuJoCo's and Box2D's do, which loses edits. It
leaves a closure reading the original, parts an array from its views, and shares a pipe between two owners.
"""

import inspect
import io
import pickle
import types
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from tdkit.core.compiler.functions import Inline
from tdkit.core.fingerprints.bytecode import names_in
from tdkit.core.fingerprints.definitions import globals_of
from tdkit.envs.instances.settings import digests
from tdkit.envs.known import layers
from tdkit.envs.model import Model

_SHARED = type, types.ModuleType, Inline, Model  # nothing changes them, so copies refer to the same ones


class Packed(NamedTuple):
    """An environment as it was when packed. It can be sent to another process."""

    pickled: bytes
    shared: list[Any]

    def unpack(self) -> Any:
        """A new copy."""
        return _Unpacker(self).load()


def pack(env: Any) -> Packed:
    """Raises ValueError, with the reason, unless a copy is sure to be the same from its next `reset` on."""
    left_out = set() if can_pack(env) else _rebuilt_by_reset(env.unwrapped)
    try:
        packed = _packed(env, left_out)
        copy = packed.unpack()
    except Exception as error:  # each library has its own way to refuse
        raise ValueError(str(error)) from None
    ours, theirs = digests(env.unwrapped), digests(copy.unwrapped)
    if changed := [name for name in ours if ours[name] != theirs.get(name) and name not in left_out]:
        raise ValueError(f"a copy of its {changed[0]} differs from the original")
    return packed


def can_pack(env: Any) -> bool:
    """Does it hold nothing but memory?"""
    try:
        _packed(env, set())
    except Exception:
        return False
    return True


def close_copy(env: Any) -> None:
    """Close a copy only if it has opened something since. All else that it would free is the original's."""
    if not can_pack(env):
        env.close()


def self_pickling_layers(env: Any) -> list[Any]:
    """The layers whose own way of being pickled may leave attributes behind."""
    hooks = "__getstate__", "__reduce__", "__reduce_ex__", "__deepcopy__"
    return [
        layer
        for layer in layers(env)
        if any(hook in vars(cls) for cls in type(layer).__mro__[:-1] for hook in hooks)
    ]


def packable_attributes(layer: Any) -> dict[str, Any]:
    """Those that hold nothing but memory."""
    if can_pack(layer):
        return dict(vars(layer))
    return {name: held for name, held in vars(layer).items() if can_pack(held)}


def _rebuilt_by_reset(inner: Any) -> set[str]:
    """The attributes, such as Box2D's bodies, that an `EzPickle` copy may take from its constructor."""
    if not isinstance(inner, EzPickle):
        return set()
    resets = [vars(cls)["reset"] for cls in type(inner).__mro__ if "reset" in vars(cls)]
    assigned = {name for reset in resets for name in names_in(inspect.unwrap(reset).__code__, "STORE_ATTR")}
    return (assigned & vars(inner).keys()) - packable_attributes(inner).keys()


def _packed(env: Any, left_out: set[str]) -> Packed:
    file = io.BytesIO()
    packer = _Packer(file, left_out)
    packer.dump(env)
    return Packed(file.getvalue(), packer.shared)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, left_out: set[str]) -> None:
        super().__init__(file)
        self._left_out = left_out
        self.shared: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, _SHARED) or (isinstance(value, types.FunctionType) and _self_contained(value)):
            self.shared.append(value)
            return len(self.shared) - 1
        return None

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "__del__") and not isinstance(value, io.BytesIO | io.StringIO):
            raise pickle.PicklingError(f"a {type(value).__name__} owns something that a copy would free")
        if self._left_out and isinstance(value, gymnasium.Env) and isinstance(value, EzPickle):
            kept = {name: held for name, held in vars(value).items() if name not in self._left_out}
            return _constructed, (type(value), value.__getstate__()), kept, None, None, _fill
        if isinstance(value, gymnasium.Env):
            return _blank, (type(value),), vars(value), None, None, _fill
        if type(value) is np.ndarray and _is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data  # type: ignore[union-attr]
            return _view, (value.base, value.shape, value.dtype, offset, value.strides)
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: Packed) -> None:
        super().__init__(io.BytesIO(packed.pickled))
        self._shared = packed.shared

    def persistent_load(self, place: int) -> Any:
        return self._shared[place]


def _self_contained(function: types.FunctionType) -> bool:
    """Can it serve a copy as it is? Not if it may lead back to the original."""
    if function.__closure__ or any(isinstance(each, gymnasium.Env) for each in function.__defaults__ or ()):
        return False
    if any(isinstance(each, gymnasium.Env) for each in globals_of(function).values()):
        raise pickle.PicklingError(f"{function.__name__} reads an environment from a global variable")
    return True


def _is_view(array: np.ndarray[Any, Any]) -> bool:
    base = array.base
    return type(base) is np.ndarray and base.flags.forc and array.size > 0 and not base.dtype.hasobject


def _view(base: Any, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, base.ravel("K"), offset, strides)


def _blank(cls: type) -> Any:
    return object.__new__(cls)


def _constructed(cls: type, arguments: dict[str, Any]) -> Any:
    made = _blank(cls)
    made.__setstate__(arguments)
    return made


def _fill(layer: Any, attributes: dict[str, Any]) -> None:
    vars(layer).update(attributes)
