"""How tdkit's Python becomes machine code. Nothing outside this folder imports Numba.

A `Part` is a struct with methods, shared by Python and compiled code. A `@kernel` is a function that
is compiled, with every method and `@inline` function it calls, for the classes of the parts that it is
given. Compiled code cannot allocate and does not check indices. docs/architecture.md has the reasons.
"""

from tdkit.core.compiler.functions import brief, flat, inline, kernel, outlined, rarely, variants, vectorised
from tdkit.core.compiler.parts import Part, Scratch

__all__ = [
    "Part",
    "Scratch",
    "brief",
    "flat",
    "inline",
    "kernel",
    "outlined",
    "rarely",
    "variants",
    "vectorised",
]
