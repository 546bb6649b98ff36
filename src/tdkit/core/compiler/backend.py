"""Compiles kernels with Numba. This file and the two on lowering hold every use of its internals."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tdkit.core.compiler.cache import Cache
from tdkit.core.errors import CompileError

_loaded: list[Any] = []  # machine code lives as long as its result does


@global_compiler_lock
def entry_point(function: Callable[..., Any], signature: tuple[Any, ...], cache: Cache | None) -> Any:
    """`function` as machine code that Python can call. Parts are passed by their addresses."""
    context = cpu_target.target_context
    machine = numba.__version__, sys.version, context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
    key = repr((function.__module__, function.__qualname__, signature, machine))
    if cache and (stored := cache.read(key)):
        result = compiler.CompileResult._rebuild(context, *pickle.loads(stored))
    else:
        from tdkit.core.compiler import lowering

        try:
            result = lowering.compile_entry(function, signature)
        except CompileError as error:
            raise error.with_traceback(None) from None  # without the compiler's hundred frames
        if cache and not result.library.has_dynamic_globals:
            cache.write(key, serialize.dumps(result._reduce()))
    _loaded.append(result)
    return result.entry_point
