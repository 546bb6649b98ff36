"""Finds the function that writes a compiled part into a graph."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class Translator(Generic[Result]):
    """Calls the function that is registered for a part's class, or for a base class that does the same.

    Unlike `functools.singledispatch`, it refuses a subclass that overrides one of `methods`: the base's
    translation would be silently wrong for that.
    """

    def __init__(self, methods: tuple[str, ...], advice: str) -> None:
        self._methods, self._advice = set(methods), advice
        self._functions: dict[type, Callable[..., Result]] = {}

    def register(self, kind: type) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
        def registered(function: Callable[..., Result]) -> Callable[..., Result]:
            self._functions[kind] = function
            return function

        return registered

    def __call__(self, part: Any, *arguments: Any) -> Result:
        for kind in type(part).__mro__:
            if kind in self._functions:
                return self._functions[kind](part, *arguments)
            if self._methods & vars(kind).keys():
                break
        raise ValueError(f"{type(part).__name__} cannot be exported, as it is Python code. {self._advice}")
