"""One thread at a time in each learner: kernels release the GIL, and even reading uses scratch space."""

import _thread
import copy
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TypeVar

from tdkit.core.origin import is_built_in

F = TypeVar("F", bound=Callable[..., Any])


class Lock(_thread.RLock):  # type: ignore[misc]
    """A re-entrant lock whose copy is a new lock."""

    __slots__ = ()  # its methods are then found sooner

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def unlocked(method: F) -> F:
    """For a method that needs no lock, or is called so often that it takes `self._lock` by itself.

    Those call `acquire` and `release`, which take half the time of a `with` block.
    """
    vars(method)["unlocked"] = True
    return method


def _locked(method: Any) -> Any:
    if method is None or hasattr(method, "unlocked"):
        return method

    @wraps(method)
    def locked(self: "ThreadSafe", /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return locked


class ThreadSafe:
    """Each public method and property of a built-in subclass holds the object's lock, so other threads wait.

    A user's subclass reaches the compiled state only through those.
    """

    _lock: Lock

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        made._lock = Lock()
        return made

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_built_in(cls):
            return
        for name, member in list(vars(cls).items()):
            if name.startswith("_") and name not in ("__call__", "__getstate__"):
                continue
            if inspect.isfunction(member):
                setattr(cls, name, _locked(member))
            elif isinstance(member, property):
                setattr(cls, name, property(_locked(member.fget), _locked(member.fset), doc=member.__doc__))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = duplicate = type(self).__new__(type(self))
        with self._lock:
            state = copy.deepcopy(self.__getstate__(), memo)
        if hasattr(duplicate, "__setstate__"):
            duplicate.__setstate__(state)
        else:
            vars(duplicate).update(state)  # type: ignore[call-overload]
        return duplicate


class Unchanging:
    """Refuses to be pickled if its owner's `count` has moved since it was made. Its copy is None.

    `pickle` writes an object's state after `__getstate__` has let go of the lock. With one of these at the
    end of that state, a pickle cannot hold half of what another thread has learned meanwhile.
    """

    def __init__(self, owner: ThreadSafe, count: Callable[[], int]) -> None:
        self._owner, self._count, self._before = owner, count, count()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._owner._lock:
            has_moved = self._count() != self._before
        if has_moved:
            raise RuntimeError(
                "Another thread went on learning while this was being pickled. Use save, or pickle a "
                "copy.deepcopy of it: both make the other thread wait."
            )
        return type(None), ()
