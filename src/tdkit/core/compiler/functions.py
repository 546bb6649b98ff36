"""The decorators that make a function callable from compiled code, or compile it."""

import ctypes
import os
from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from tdkit.core.arrays import Array
from tdkit.core.compiler import cache
from tdkit.core.compiler.parts import Layout, Part, describe
from tdkit.core.origin import is_built_in

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
"""For debugging and coverage, kernels can run as plain Python."""


class Inline(Generic[P, R]):
    """A function that compiled code can call. Called from Python, it runs as Python."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function: Callable[..., Any] = function
        self.on_integers: Callable[..., Any] = function
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        on_integer = bool(args) and describe(args[0]) is int
        body: Callable[P, R] = self.on_integers if on_integer else self.function
        return body(*args, **kwargs)

    def __get__(self, part: Any, owner: Any = None) -> Any:
        return self if part is None else MethodType(self, part)

    def __reduce__(self) -> str:
        return self.function.__qualname__


class Kernel(Inline[P, R]):
    """A function that is compiled when Python calls it, and inlined when compiled code does.

    It takes parts, arrays, numbers and None, by position, and returns numbers or a tuple of them. It
    releases the GIL, and Ctrl-C waits for it, so give it bounded work.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        super().__init__(function)
        self._entries: dict[tuple[Any, ...], Callable[..., Any] | None] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        entry = self._entry(args)
        if entry is None or kwargs:
            with np.errstate(all="ignore"):  # as in compiled code, where integers wrap without a word
                return self.function(*args, **kwargs)  # type: ignore[no-any-return]
        return entry(*[arg._address if isinstance(arg, Part) else arg for arg in args])  # type: ignore[no-any-return]

    def bind(self, *parts: Part, like: tuple[Any, ...] = ()) -> Callable[..., R]:
        """Fix the leading parts, for the cheapest calls. Later arguments must have the types of `like`."""
        entry = self._entry((*parts, *like))
        if entry is None:
            return partial(self.function, *parts)
        bound = partial(entry, *[part._address for part in parts])
        vars(bound)["parts"] = parts  # the addresses must outlive the caller's references
        return bound

    def _entry(self, args: tuple[Any, ...]) -> Callable[..., Any] | None:
        if INTERPRETED:
            return None
        signature = tuple(map(describe, args))
        if signature not in self._entries:
            layouts = [kind for kind in signature if isinstance(kind, Layout)]
            if object in signature or not all(layout.compilable for layout in layouts):
                self._entries[signature] = None
            else:
                from tdkit.core.compiler import backend

                # We cannot tell when a user's code changes, so it is never read from the disk.
                ours = is_built_in(self) and all(layout.ours for layout in layouts)
                store = cache.default() if ours else None
                self._entries[signature] = backend.entry_point(self.function, signature, store)
        return self._entries[signature]


def inline(function: Callable[P, R]) -> Inline[P, R]:
    """A decorator that lets compiled code call a function. Python can still call it too."""
    return Inline(function)


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(function)


def variants(on_integers: Callable[..., Any], otherwise: Callable[..., Any]) -> Inline[..., Any]:
    """An inline function that has one body for an integer as its first argument, and one for all else."""
    chosen = Inline(otherwise)
    chosen.on_integers = on_integers
    return chosen


def rarely(condition: Any) -> bool:
    """The condition itself. Compiled code keeps its straight path for when it is false."""
    return bool(condition)


def prefetch_once(vector: Array, index: Any) -> None:
    """Tell the CPU that this entry will soon be read, and is not worth keeping in its caches afterwards."""


def flat(array: Array) -> Array:
    """A C-ordered array as a vector. Numba's own `ravel` needs reference counts."""
    return array.reshape(-1)


def copy_memory(target: int, source: int, size: int) -> None:
    """Copy `size` bytes between two addresses. Nothing is checked."""
    ctypes.memmove(int(target), int(source), int(size))


def vectorised(function: F) -> F:
    """Let the compiler reorder this function's sums and fuse its multiplications. NaN keeps its meaning.

    Put it below `@kernel` or `@inline`, or on a method.
    """
    vars(function)["reorder_sums"] = True
    return function


def outlined(function: F) -> F:
    """Let a long method stay a call. Copying it into each caller costs compile time, and gains nothing."""
    vars(function)["outlined"] = True
    return function


def brief(function: F) -> F:
    """Let a kernel keep the GIL, where releasing it would be much of the cost. Put it below `@kernel`."""
    vars(function)["brief"] = True
    return function
