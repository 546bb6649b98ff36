"""Teaches Numba about parts and inline functions.

A part is a pointer to its words (see `parts.Layout`). A method or inline function is translated once for
each set of argument types and left unoptimised; the kernel that links them all is optimised as a whole.
"""

import hashlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, cpu_options, errors, imputils, types, typing
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import templates
from numba.extending import NativeValue, models, register_model, type_callable, typeof_impl, unbox
from numba.np import arrayobj, numpy_support

from tdkit.core.compiler import (
    block_lowering,  # noqa: F401  (it registers its primitives)
    mistakes,
)
from tdkit.core.compiler.functions import Inline, copy_memory, flat, prefetch_once, rarely
from tdkit.core.compiler.lists import part_at
from tdkit.core.compiler.parts import Layout, Shape
from tdkit.core.errors import CompileError
from tdkit.core.origin import is_built_in

WORD = ir.IntType(64)
SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
_users_latest: list[Any] = []  # the user's function that was last called, in the kernel being compiled


class PartType(types.Type):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        # The name goes into symbols. A class that a user defines anew must not share the old one's.
        identity = repr(layout) if layout.ours else str(id(layout))
        super().__init__(f"{layout.cls.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:10]}")


def numba_type(kind: Any) -> Any:
    """The Numba type for what `parts.describe` gives."""
    if isinstance(kind, Layout):
        return PartType(kind)
    if isinstance(kind, Shape):
        return types.Array(
            numpy_support.from_dtype(kind.dtype), kind.dimensions, "C" if kind.contiguous else "A"
        )
    return SCALARS.get(kind) or numpy_support.from_dtype(np.dtype(kind))


def _flags(function: Callable[..., Any]) -> Any:
    flags = compiler.Flags()
    flags.nrt = False  # reference counting costs a factor of ten; without it, nothing can be allocated
    flags.error_model = "numpy"  # division by zero gives inf, which the callers report
    flags.no_cfunc_wrapper = True
    flags.boundscheck = not is_built_in(function)  # a user's slip is an IndexError
    reorder = {"reassoc", "contract"} if getattr(function, "reorder_sums", False) else False
    flags.fastmath = cpu_options.FastMathOptions(reorder)
    return flags


@contextmanager
def _blaming(function: Callable[..., Any]) -> Iterator[None]:
    """Turn the compiler's pages about a user's function into a few lines. tdkit's own keep the detail."""
    if is_built_in(function):
        yield
        return
    mistakes.refuse_global_generators(function)
    try:
        yield
    except CompileError:  # about a function that this one calls
        raise
    except Exception as error:
        raise mistakes.explained(function, error, _line_of(error, function)) from None


def _line_of(error: Exception, function: Callable[..., Any]) -> int | None:
    """Where in the function the compiler had got to: as the error says, or as the compiler's frames do."""
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    holders = [error, *(frame.get("self") for frame in reversed(frames))]
    for place in (getattr(holder, "__dict__", {}).get("loc") for holder in holders):
        if getattr(place, "filename", None) == function.__code__.co_filename:
            return int(place.line)  # type: ignore[union-attr]
    return None


def compile_entry(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    flags = _flags(function)
    flags.release_gil = not getattr(function, "brief", False)
    contexts = cpu_target.typing_context, cpu_target.target_context
    _users_latest.clear()
    try:
        with _blaming(function):
            return compiler.compile_extra(
                *contexts, function, tuple(map(numba_type, signature)), None, flags, {}
            )
    except errors.NumbaError as error:
        if _users_latest:  # tdkit's code compiles by itself, so it was handed something that it cannot use
            raise mistakes.misfit(_users_latest[0], error) from None
        raise


class _Unoptimised(codegen.JITCodeLibrary):
    """Numba would optimise, and generate machine code, at every level of the call tree."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Inference(NopythonTypeInference):
    """Without reference counts Numba refuses to return an array, but ours belong to parts and callers."""

    _name = "tdkit_inference"

    def run_pass(self, state: Any) -> Any:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class _InlinePipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Inference if step is NopythonTypeInference else step, label) for step, label in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


@cache
def _translate(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Compile `function` for inlining, tell Numba how to call it, and return its signature."""
    flags = _flags(function)
    flags.no_compile = flags.no_cpython_wrapper = True
    flags.forceinline = not getattr(function, "outlined", False)
    context = cpu_target.target_context
    library = _Unoptimised(context.codegen(), function.__qualname__)
    left_out = function.__code__.co_argcount - len(arguments)
    defaults = function.__defaults__[-left_out:] if left_out and function.__defaults__ else ()
    kinds = tuple(map(cpu_target.typing_context.resolve_value_type, defaults))
    pipeline = _InlinePipeline(
        cpu_target.typing_context, context, library, arguments + kinds, None, flags, {}
    )
    with _blaming(function):
        result = pipeline.compile_extra(function)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([library])
        constants = map(partial(context.get_constant_generic, builder), kinds, defaults)
        whole = typing.signature(signature.return_type, *signature.args, *kinds)
        return context.call_internal(builder, result.fndesc, whole, [*values, *constants])

    context.insert_func_defn([(call, (function, arguments), arguments)])
    return result.signature


class Routine(types.Callable):
    """An inline function or, with a receiver, a method. A method's value is its part's pointer."""

    def __init__(self, target: Any, receiver: PartType | None = None) -> None:
        self.target, self.receiver = target, receiver
        super().__init__(f"{receiver or ''}.{target.__name__}")

    @property
    def key(self) -> Any:
        return self.target, self.receiver

    def _body(self, arguments: tuple[Any, ...]) -> Any:
        if not isinstance(self.target, Inline):
            return self.target
        on_integer = bool(arguments) and isinstance(arguments[0], types.Integer)
        return self.target.on_integers if on_integer else self.target.function

    def get_call_type(self, context: Any, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
        if kws:
            raise errors.TypingError(f"Pass the arguments of {self.target.__name__} by position")
        arguments = (*([self.receiver] if self.receiver else []), *map(types.unliteral, args))
        body = self._body(arguments)
        if not is_built_in(body):
            _users_latest[:] = [body]
        names = body.__code__.co_varnames[: body.__code__.co_argcount]
        if not len(names) - len(body.__defaults__ or ()) <= len(arguments) <= len(names):
            wanted = ", ".join(names[bool(self.receiver) :])
            raise errors.TypingError(
                f"{body.__name__} takes the arguments ({wanted}), and is given {len(args)}"
            )
        result = types.unliteral(_translate(body, arguments).return_type)
        return typing.signature(result, *arguments[bool(self.receiver) :], recvr=self.receiver)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return self._body(signature.args), signature.args


register_model(PartType)(models.OpaqueModel)
register_model(Routine)(models.OpaqueModel)
typeof_impl.register(Inline)(lambda function, _: Routine(function))
imputils.lower_constant(Routine)(lambda context, *_: context.get_dummy_value())


type_callable(flat)(lambda _: lambda array: array.copy(ndim=1) if array.layout == "C" else None)


@imputils.lower_builtin(flat, types.Array)
def _flatten(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    whole = context.make_array(signature.args[0])(context, builder, args[0])
    vector = context.make_array(signature.return_type)(context, builder)
    arrayobj.populate_array(vector, whole.data, [whole.nitems], [whole.itemsize], whole.itemsize, None)
    return vector._getvalue()


type_callable(copy_memory)(lambda _: lambda target, source, size: types.none)


@imputils.lower_builtin(copy_memory, types.int64, types.int64, types.int64)
def _copy_memory(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
    cgutils.raw_memcpy(builder, target, source, args[2], 1)
    return context.get_dummy_value()


type_callable(part_at)(lambda _: lambda like, address: like)


@imputils.lower_builtin(part_at, PartType, types.int64)
def _part_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.inttoptr(args[1], cgutils.voidptr_t)


type_callable(rarely)(lambda _: lambda condition: types.boolean)


@imputils.lower_builtin(rarely, types.Boolean)
def _expect_false(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bit = ir.IntType(1)
    expect = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(bit, [bit, bit]), "llvm.expect.i1"
    )
    return builder.call(expect, [args[0], bit(0)])


type_callable(prefetch_once)(lambda _: lambda vector, index: types.none)


@imputils.lower_builtin(prefetch_once, types.Array, types.Integer)
def _prefetch_once(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.make_array(signature.args[0])(context, builder, args[0])
    entry = builder.bitcast(builder.gep(vector.data, [args[1]]), cgutils.voidptr_t)
    option = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, option, option, option])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, not_kept, as_data = option(0), option(0), option(1)
    builder.call(prefetch, [entry, for_reading, not_kept, as_data])
    return context.get_dummy_value()


@unbox(PartType)
def _unbox(part: PartType, address: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(address))


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        layout = part.layout
        if name in layout.offsets:
            return numba_type(layout.members[list(layout.offsets).index(name)])
        if not hasattr(layout.cls, name):
            return None
        member = getattr(layout.cls, name)
        if inspect.isfunction(member) or isinstance(member, Inline):
            return Routine(member, part)
        return self.context.resolve_value_type(member)


def _word(builder: Any, part: Any, offset: int, kind: Any) -> Any:
    words = builder.bitcast(part, WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [WORD(offset)], inbounds=True), kind.as_pointer())


def _load(builder: Any, part: Any, offset: int, kind: Any, constant: bool) -> Any:
    value = builder.load(_word(builder, part, offset, kind))
    if constant:  # no store into an array can change it, so it need not be read again
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@imputils.lower_getattr_generic(PartType)
def _read(context: Any, builder: Any, part: PartType, value: Any, name: str) -> Any:
    layout, kind = part.layout, context.typing_context.resolve_getattr(part, name)
    if isinstance(kind, Routine):
        return value
    if name not in layout.offsets:
        return context.get_constant_generic(builder, kind, getattr(layout.cls, name))
    offset = layout.offsets[name]
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        shape = [_load(builder, value, offset + 1 + axis, WORD, True) for axis in range(kind.ndim)]
        if (width := layout.members[list(layout.offsets).index(name)].width) is not None:
            shape[-1] = WORD(width)
        strides = [WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        data = _load(builder, value, offset, array.data.type, True)
        arrayobj.populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()
    field = layout.cls._fields[list(layout.offsets).index(name)]
    constant = field.final or not field.scalar
    if kind == types.boolean:
        return cgutils.is_not_null(builder, _load(builder, value, offset, WORD, constant))
    return _load(builder, value, offset, context.get_value_type(kind), constant)


@imputils.lower_setattr_generic(PartType)
def _write(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    layout = signature.args[0].layout
    field = next((field for field in layout.cls._fields if field.name == name), None)
    if field is None or field.final or not field.scalar:
        raise errors.TypingError(f"Compiled code can assign only to scalar fields of state, not to {name}")
    value = context.cast(builder, args[1], signature.args[1], SCALARS[field.scalar])
    value = builder.zext(value, WORD) if field.scalar is bool else value
    builder.store(value, _word(builder, args[0], layout.offsets[name], value.type))
