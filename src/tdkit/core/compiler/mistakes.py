"""Says in a few lines what is wrong with a user's compiled code: where it is, and how to put it right."""

import dis
import inspect
import linecache
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tdkit.core.errors import CompileError

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_DRAWS = "uniform, below, between, normal, exponential, gamma, poisson, binomial and pick"

_FIXES = {
    r"global name '(\w+)'.*<class 'function'>": "Put @td.extend.inline above {0}.",
    "global name|NameError": (
        "A global must be a number, a tuple, an array or a function with @td.extend.inline. Keep other data "
        "in the part's fields."
    ),
    "of type Random": f"It has {_DRAWS}.",
    "Unknown attribute|setattr": (
        "Check the spelling. A part has only the fields that its class declares, such as `count: int = 0`."
    ),
    "assign only to scalar": "Write into an array, as in `self.values[i] = x`. A Final field cannot change.",
    "by position": "Compiled code takes no keyword arguments.",
    "takes the arguments": "Pass those, by position.",
    "unify": "A variable, and what a method returns, must keep one type on every path.",
    r"[gs]etitem\(array\([^)]*\), float": "An index must be an integer: write int(...).",
    "function clip": "For one number, write min(max(x, low), high).",
    r"NRT required|allocat|function (str|array|zeros|ones|empty|full|copy|arange)|[Ll]ist|[Dd]ict": (
        "Compiled code cannot make arrays, lists, dicts or text, nor compute with whole arrays. Declare an "
        "array as a field, and write into it in a loop."
    ),
}
"""For each complaint of the compiler's, as a pattern: the fix. The first that matches is given."""
_LONGEST = 300  # characters of a complaint
_GENERAL_FIX = "Keep to arithmetic, `math`, loops and indexing. NUMBA_DISABLE_JIT=1 runs the code as Python."


def mistake(function: Callable[..., Any], line: int | None, problem: str, fix: str) -> CompileError:
    """An error that points at a line of this function or, without one, at its definition."""
    code = function.__code__
    line = line or code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()
    shown = f"\n    {source}" if source else ""
    return CompileError(
        f"{function.__qualname__} ({code.co_filename}, line {line}):{shown}\n{problem}\n{fix}"
    )


def explained(function: Callable[..., Any], error: Exception, line: int | None) -> CompileError:
    """Numba's error about a user's function, cut down to its first sentence and a fix."""
    complaint = _complaint(error)
    for pattern, fix in _FIXES.items():
        if found := re.search(pattern, complaint):
            return mistake(function, line, complaint, fix.format(*found.groups()))
    return mistake(function, line, complaint, _GENERAL_FIX)


def misfit(function: Callable[..., Any], error: Exception) -> CompileError:
    """Numba's error about tdkit's own code, which could not call this function or use its result."""
    return mistake(
        function,
        None,
        f"tdkit cannot use this method as it is: {_complaint(error)}",
        "It must take the arguments of the method that it overrides, and return what that does.",
    )


def _complaint(error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # colours
    lines = [each.strip().lstrip("> ") for each in text.splitlines()]
    said = [
        each for each in lines if each and not each.startswith(("Failed in", "During", "File ", "- Resol"))
    ]
    complaint = " ".join(said[:2] if said and said[0].endswith(":") else said[:1]) or repr(error)
    complaint = re.sub(r"_[0-9a-f]{10}\b", "", complaint)  # the suffix that keeps a part's types apart
    complaint = re.sub(
        r"Function\(<(?:built-in function|function|ufunc|class) '?([\w.]+)[^)]*\)", r"\1", complaint
    )
    return re.sub(r"Literal\[(\w+)\]\([^)]*\)", r"\1", complaint)[:_LONGEST]


def refuse_global_generators(function: Callable[..., Any]) -> None:
    """Raise if the function draws from NumPy's or Python's generators, which no learner's seed governs."""
    for name, value, line in globals_used(function):
        owner = getattr(value, "__self__", value)
        if value is np.random or value is random or isinstance(owner, GENERATORS) or hasattr(value, "rvs"):
            raise mistake(
                function,
                line,
                f"{name} draws numbers that the learner's seed does not govern, so runs would not repeat.",
                f"Draw from the `random` that a twin is passed, or a rule's `kit.chance`. It has {_DRAWS}.",
            )


def globals_used(function: Any) -> Iterator[tuple[str, Any, int | None]]:
    """The name, value and line of each global or enclosed variable that it reads, and of `module.name`."""
    known = function.__globals__ | inspect.getclosurevars(function).nonlocals
    name, value = "", None
    for step in dis.get_instructions(function):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            name, value = step.argval, known.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(value):
            name, value = f"{name}.{step.argval}", getattr(value, step.argval, None)
        else:
            value = None
        if value is not None:
            yield name, value, step.positions.lineno if step.positions else None
