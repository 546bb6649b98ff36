"""Reads from a function's bytecode which names it uses, and which it changes."""

import dis
import types
from collections.abc import Iterator
from functools import lru_cache

_MUTATORS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop", "popleft"),
    *("put", "remove", "reverse", "rotate", "setdefault", "sort", "update", "write"),
}
"""The methods by which Python's and NumPy's containers change."""
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF", "DELETE_SUBSCR"}


def with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """This code, and that of the functions and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from with_nested(constant)


@lru_cache(maxsize=2**14)  # a library's class has thousands of functions
def names_in(code: types.CodeType, *operations: str) -> frozenset[str]:
    """The names on which this code, or code nested in it, performs these bytecode operations."""
    steps = [step for each in with_nested(code) for step in dis.get_instructions(each)]
    return frozenset(step.argval for step in steps if step.opname in operations)


def changed_by(code: types.CodeType) -> set[str]:
    """The variables and attributes that the code assigns to or changes in place.

    `a.b[i] = x` and `a.b.append(x)` each change "a" and ".b". The links of such a chain are told from the
    names around them by where they start in the source.
    """
    changed: set[str] = set()
    for each in with_nested(code):
        chains: dict[object, set[str]] = {}
        for step in dis.get_instructions(each):
            start = step.positions and (step.positions.lineno, step.positions.col_offset)
            chain = chains.setdefault(start, set())
            attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
            if attribute:
                chain.add(f".{step.argval}")
            elif step.opname.endswith(("_GLOBAL", "_DEREF")):
                chain.add(step.argval)
            if step.opname in _STORES or (attribute and step.argval in _MUTATORS):
                changed |= chain
    return changed
