"""Digests that are the same in every process, and change if a setting's meaning does."""

import dataclasses
import hashlib
import numbers
import random
import types
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import gymnasium
import numpy as np

from tdkit.core.compiler import Part
from tdkit.envs.known import layers
from tdkit.envs.problem import Problem
from tdkit.experiments.sweep import released
from tdkit.experiments.sweep.definitions import closure_of, contents, editable, globals_of, named
from tdkit.learners.method import Method

_UNSTABLE = np.random.Generator, np.random.RandomState, random.Random
_DEEPEST = 40


def fingerprint(value: Any) -> str:
    """Sixteen hex digits that stand for a value: a number, an array, code, or an object made of such."""
    return hashlib.sha256(repr(_outline(value, ())).encode()).hexdigest()[:16]


def _same(first: Any, second: Any) -> bool:
    return first is second or fingerprint(first) == fingerprint(second)


def of_problem(problem: Problem) -> str:
    """An environment's fingerprint. What an episode leaves behind is left out, where that can be told."""
    recipe, twin = problem.recipe(), problem.twin()
    *wrappers, inner = layers(problem.env)
    settings = vars(inner) if inner.spec is None else [inner.spec.id, inner.spec.kwargs]
    if recipe is not None and problem.known_model() is not None:
        as_registered = recipe["kind"] == "id" and named(type(inner))
        # A twin draws other random numbers than the environment does.
        return fingerprint([settings if as_registered else problem.model().plain(), twin is None])
    outside = [] if recipe else [_wrapper(wrapper) for wrapper in wrappers]
    maker = getattr(inner.spec, "entry_point", None)
    if isinstance(maker, types.FunctionType):
        outside += contents(maker)
    return fingerprint([type(inner), settings, outside, twin and _constants(twin)])


def _constants(twin: Any) -> list[Any]:
    return [getattr(twin, field.name) for field in twin._fields if field.final]


def _wrapper(wrapper: Any) -> list[Any]:
    if isinstance(wrapper, gymnasium.utils.RecordConstructorArgs) and named(type(wrapper)):
        return [type(wrapper), getattr(wrapper, "_saved_kwargs", None)]
    return [type(wrapper), {name: value for name, value in vars(wrapper).items() if name != "env"}]


def _outline(value: Any, path: tuple[int, ...]) -> Any:
    """A value as nested lists of numbers and text. `path` has the ids of the values that contain it."""
    if id(value) in path or len(path) > _DEEPEST or isinstance(value, _UNSTABLE):
        return None
    inner = partial(_outline, path=(*path, id(value)))
    match value:
        case None | str() | bytes() | PurePath():
            return repr(value)
        case numbers.Integral() | np.bool_():
            return int(value)
        case numbers.Real():
            return int(float(value)) if float(value).is_integer() else float(value)
        case np.ndarray() if not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case list() | tuple() | range() | np.ndarray():
            return list(map(inner, value))
        case set() | frozenset():
            return sorted(repr(inner(item)) for item in value)
        case Mapping():
            return sorted((repr(inner(key)), repr(inner(item))) for key, item in value.items())
        case types.ModuleType():
            return value.__name__
        case types.CodeType():
            return inner([value.co_code, value.co_consts, value.co_names])
        case types.FunctionType():
            code = value.__qualname__ if named(value) else value.__code__
            uses = globals_of(value) if editable(value) else {}
            return inner([code, value.__defaults__, value.__kwdefaults__, closure_of(value), uses])
        case types.MethodType():
            return inner([value.__func__, value.__self__])
        case partial():
            return inner([value.func, value.args, value.keywords])
        case type():
            return inner([value.__name__, contents(value)])
        case Method():  # as a policy: its caches come and go as it is read
            return inner(
                [type(value), released.learner_options(value, _same), released.learner_state(value, _same)]
            )
        case Part():
            return inner([type(value), released.part_fields(value, _same)])
        case gymnasium.Space():
            return repr(value)
    if dataclasses.is_dataclass(value):
        return inner([type(value), released.dataclass_fields(value, _same)])
    if hasattr(value, "detach") and hasattr(value, "numpy"):  # a tensor
        return inner(value.detach().cpu().numpy())
    return inner([type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)])
