"""Options are declared once, in the class body. Signatures, help, flags and saved files follow."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from tdkit.core import checks
from tdkit.core.locking import ThreadSafe

Check = Callable[[str, Any], Any]

_OPTIONS_HEADING = "\n\nOptions:\n"

_MISSPELT = 0.85
"""An attribute's name this like an option's is taken for a slip. Users may attach any other."""


@dataclasses.dataclass
class Option:
    """A declaration. On an instance it reads as the option's value."""

    default: Any
    help: str = ""
    check: Check | None = None
    changeable: bool = False
    name: str = ""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else instance._option(self.name)

    def __set__(self, instance: Any, value: Any) -> None:
        if not instance._can_change(self.name):
            raise AttributeError(f"{self.name} cannot be changed once a learner is made. Make a new one.")
        with instance._lock:
            instance._change(self.name, self.checked(value))

    def checked(self, value: Any) -> Any:
        return value if self.check is None or value is self.default else self.check(self.name, value)


def option(*, default: Any, help: str, check: Check | None = None, changeable: bool = False) -> Any:
    """Declare an option, in the body of a learner's class.

    Args:
        default: Its value, unless the user gives another.
        help: What it means, for `help()`.
        check: `check(name, value)` returns the value in plain form, or raises. The default is not checked.
        changeable: May it be assigned to, once the learner is made?
    """
    return Option(default, help, check, changeable)


def single(name: str, value: Any) -> Any:
    """For an option that takes a number among other things."""
    return checks.number(name, value) if isinstance(value, np.ndarray) else value


def one_of(*words: str) -> Check:
    return partial(checks.choice, options=words)


fraction: Check = partial(checks.number, low=0, high=1)
not_negative: Check = partial(checks.number, low=0)
positive: Check = partial(checks.number, low=0, above=True)
count: Check = partial(checks.integer, low=1, high=2**61)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(option, dataclasses.field))
class Configured(ThreadSafe):
    """In a subclass, `name: type = default` or `name: type = option(...)` declares an option."""

    declared: ClassVar[dict[str, Option]] = {}
    unremarkable: ClassVar[dict[str, Any]] = {}
    """What options whose defaults depend on others usually come to. `repr` leaves these out."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.declared = {}
        for base in reversed(cls.__mro__):
            cls.declared |= {name: value for name, value in vars(base).items() if isinstance(value, Option)}
        for name, annotation in inspect.get_annotations(cls).items():
            if name in vars(cls) and "ClassVar" not in str(annotation):
                given = vars(cls)[name]
                if not isinstance(given, Option):  # a new default keeps the inherited help and check
                    given = dataclasses.replace(cls.declared.get(name, Option(given)), default=given)
                cls.declared[name] = dataclasses.replace(given, name=name)
                setattr(cls, name, cls.declared[name])
        first = list(inspect.signature(cls.__init__).parameters.values())[1]
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        keywords = [keyword(name, default=declared.default) for name, declared in cls.declared.items()]
        cls.__signature__ = inspect.Signature([first, *keywords])  # type: ignore[attr-defined]
        cls.__doc__ = _with_options(cls)

    def __init__(self, given: dict[str, Any]) -> None:
        if unknown := given.keys() - self.declared.keys():
            name = min(unknown)
            raise TypeError(
                f"{type(self).__name__} has no option {name!r}.{checks.suggestion(name, self.declared)} "
                f"Its options are {', '.join(self.declared)}."
            )
        self._options = {
            name: declared.checked(given.get(name, declared.default))
            for name, declared in self.declared.items()
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and not hasattr(type(self), name):
            close = difflib.get_close_matches(name, self.declared, n=1, cutoff=_MISSPELT)
            if close:
                raise AttributeError(
                    f"{type(self).__name__} has no option {name!r}. Did you mean {close[0]!r}?"
                )
        object.__setattr__(self, name, value)

    @property
    def options(self) -> dict[str, Any]:
        """Every option as it was set, so that `type(agent)(env, **agent.options)` starts the same run."""
        return dict(self._options)

    def _option(self, name: str) -> Any:
        return self._options[name]

    def _can_change(self, name: str) -> bool:
        return self.declared[name].changeable

    def _change(self, name: str, value: Any) -> None:
        """Put a checked value into effect."""
        raise NotImplementedError

    def _described(self, subject: str) -> str:
        changed = [
            f"{name}={checks.show.repr(value)}"
            for name, value in self._options.items()
            if repr(value) != repr(self.unremarkable.get(name, self.declared[name].default))
        ]
        return f"{type(self).__name__}({', '.join([subject, *changed])})"


def _with_options(cls: type[Configured]) -> str:
    """The docstring that a class has or inherits, and then its options, each as `name: meaning`."""
    text = inspect.getdoc(cls) or ""
    if cls.__doc__ is None:  # a base's text comes with that base's options
        text = text.rsplit(_OPTIONS_HEADING, 1)[0]
    if not cls.declared:
        return text
    lines = [
        f"    {name}: {declared.help or f'By default {declared.default!r}.'}"
        for name, declared in cls.declared.items()
    ]
    return text + _OPTIONS_HEADING + "\n".join(lines)
