"""Teaches Numba the functions of `blocks.py`.

A block is a list of LLVM vectors of `LANES` numbers, row by row. LLVM splits each into the CPU's registers.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types, typing
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import models, register_model, typeof_impl
from numba.np import arrayobj

from tdkit.core.compiler import blocks
from tdkit.core.compiler.blocks import LANES

WORD, LANE = ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(ir.FloatType(), LANES)
WHOLES = ir.VectorType(LANE, LANES)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding it rounds a float32 to a whole number, held in its lowest bits
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


class BlockType(types.Type):
    def __init__(self, rows: int, vectors: int) -> None:
        self.rows, self.vectors = rows, vectors
        super().__init__(f"Block{rows}x{vectors}")

    def places(self) -> list[tuple[int, int]]:
        """The row and the first column of each vector."""
        return [(row, vector * LANES) for row in range(self.rows) for vector in range(self.vectors)]


class ShapeType(types.Dummy):
    def __init__(self, block: BlockType) -> None:
        self.block = block
        super().__init__(f"ShapeOf{block}")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.ArrayType(VECTOR, block.rows * block.vectors))


@typeof_impl.register(blocks.BlockShape)
def _type_of_shape(shape: blocks.BlockShape, _: Any) -> ShapeType:
    return ShapeType(BlockType(shape.rows, shape.columns // LANES if HAS_AVX512 else 1))


register_model(ShapeType)(models.OpaqueModel)
imputils.lower_constant(ShapeType)(lambda context, *_: context.get_dummy_value())


@templates.infer_getattr
class _ShapeAttributes(templates.AttributeTemplate):
    key = ShapeType

    def generic_resolve(self, shape: ShapeType, name: str) -> Any:
        return types.int64 if name in ("rows", "columns") else None


@imputils.lower_getattr_generic(ShapeType)
def _read_shape(context: Any, builder: Any, shape: ShapeType, value: Any, name: str) -> Any:
    return WORD(shape.block.rows if name == "rows" else shape.block.vectors * LANES)


class Call:
    """One call of a primitive that is being compiled, with its arguments by their position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def integer(self, position: int) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], types.int64)

    def array(self, position: int) -> Any:
        return self.context.make_array(self.types[position])(
            self.context, self.builder, self.values[position]
        )

    def vectors(self, position: int, block: BlockType) -> list[Any]:
        """A block or a number, broadcast to the shape of `block`."""
        kind, value = self.types[position], self.values[position]
        if not isinstance(kind, BlockType):
            number = self.context.cast(self.builder, value, kind, types.float32)
            return [self.repeated(number)] * len(block.places())
        return [
            self.builder.extract_value(value, row % kind.rows * kind.vectors + column // LANES)
            for row, column in block.places()
        ]

    def address(self, position: int, row: Any, column: Any, of: Any = VECTOR) -> Any:
        """Of an entry of a matrix. Only for a single number may the columns be apart."""
        matrix, builder = self.array(position), self.builder
        row_stride, column_stride = cgutils.unpack_tuple(builder, matrix.strides)
        column_stride = WORD(4) if of is VECTOR else column_stride
        offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
        start = builder.bitcast(matrix.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset], inbounds=True), of.as_pointer())

    def plus(self, position: int, offset: int) -> Any:
        return self.builder.add(self.integer(position), WORD(offset))

    def shuffled(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(LANE, LANES)(lanes))

    def repeated(self, number: Any) -> Any:
        first = self.builder.insert_element(VECTOR(ir.Undefined), number, LANE(0))
        return self.shuffled(first, first, [0] * LANES)

    def intrinsic(self, name: str, *vectors: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return self.builder.call(function, vectors)


def _primitive(function: Any, result: Callable[..., Any], *patterns: Any) -> Callable[[Any], None]:
    """Register how to compile `function`. `result` gives its type from those of its arguments, or None."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            kind = result(*args)
            return None if kind is None else typing.signature(kind, *map(types.unliteral, args))

    def register(emit: Callable[[Call], Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            made = emit(Call(context, builder, signature, values))
            if isinstance(made, list):
                return cgutils.pack_array(builder, made)
            return context.get_dummy_value() if made is None else made

        templates.infer_global(function, types.Function(templates.infer(Template)))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            imputils.lower_builtin(function, *pattern)(lower)

    return register


def _broadcast(*kinds: Any) -> BlockType | None:
    found = [kind for kind in kinds if isinstance(kind, BlockType)]
    return max(found, key=lambda block: block.rows, default=None)


@_primitive(blocks.window, lambda *_: types.Array(types.float32, 2, "A"))
def _window(call: Call) -> Any:
    builder = call.builder
    matrix = call.context.make_array(call.result)(call.context, builder)
    data = builder.gep(call.array(0).data, [call.integer(1)], inbounds=True)
    shape, strides = [call.integer(2), call.integer(3)], [builder.mul(call.integer(4), WORD(4)), WORD(4)]
    arrayobj.populate_array(matrix, data, shape, strides, WORD(4), meminfo=None)
    return matrix._getvalue()


@_primitive(blocks.zero, lambda shape: shape.block)
def _zero(call: Call) -> Any:
    return [VECTOR(None)] * len(call.result.places())


@_primitive(blocks.load, lambda matrix, row, column, shape: shape.block)
def _load(call: Call) -> Any:
    return [
        call.builder.load(call.address(0, call.plus(1, row), call.plus(2, column)), align=4)
        for row, column in call.result.places()
    ]


@_primitive(blocks.store, lambda *_: types.none)
def _store(call: Call) -> None:
    block = call.types[3]
    for (row, column), vector in zip(block.places(), call.vectors(3, block), strict=True):
        call.builder.store(vector, call.address(0, call.plus(1, row), call.plus(2, column)), align=4)


@_primitive(blocks.store_column, lambda *_: types.none)
def _store_column(call: Call) -> None:
    for row, vector in enumerate(call.vectors(3, BlockType(call.types[3].rows, 1))):
        target = call.address(0, call.plus(1, row), call.integer(2), VECTOR.element)
        call.builder.store(call.builder.extract_element(vector, LANE(0)), target)


@_primitive(blocks.add_product, lambda block, *_: block)
def _add_product(call: Call) -> Any:
    """The sums stay in registers, and each number that is loaded serves a whole row or column of them."""
    builder, block = call.builder, call.result
    sums = [cgutils.alloca_once_value(builder, vector) for vector in call.vectors(0, block)]
    with cgutils.for_range(builder, builder.extract_value(call.array(1).shape, 1)) as loop:
        rights = [
            builder.load(call.address(2, loop.index, call.plus(4, vector * LANES)), align=4)
            for vector in range(block.vectors)
        ]
        for row in range(block.rows):
            left = call.repeated(builder.load(call.address(1, call.plus(3, row), loop.index, VECTOR.element)))
            for right, total in zip(rights, sums[row * block.vectors :], strict=False):
                builder.store(call.intrinsic("fmuladd", left, right, builder.load(total)), total)
        body = builder.block
    _forbid_unrolling(body.terminator)
    return [builder.load(total) for total in sums]


def _forbid_unrolling(branch: Any) -> None:
    """It would cost compile time, and gain nothing."""
    module = branch.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    branch.set_metadata("llvm.loop", loop)


@_primitive(blocks.row_sums, _broadcast)
def _row_sums(call: Call) -> Any:
    rows = call.vectors(0, call.result)
    for distance in (8, 4, 2, 1):
        partners = [lane ^ distance for lane in range(LANES)]
        rows = [call.builder.fadd(row, call.shuffled(row, row, partners)) for row in rows]
    return rows


@_primitive(blocks.transposed, _broadcast)
def _transposed(call: Call) -> Any:
    """Interleaving the upper rows with the lower, once for each bit of a row's number, transposes."""
    rows, half = call.vectors(0, call.result), LANES // 2
    fronts = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
    backs = [lane + half for lane in fronts]
    for _ in range(half.bit_length()):
        rows = [
            call.shuffled(rows[i], rows[i + half], lanes) for i in range(half) for lanes in (fronts, backs)
        ]
    return rows


@_primitive(blocks.root, _broadcast)
def _root(call: Call) -> Any:
    return [call.intrinsic("sqrt", vector) for vector in call.vectors(0, call.result)]


def _all(number: float) -> Any:
    return VECTOR([float(number)] * LANES)


def _estimate(call: Call, instruction: str, vector: Any) -> Any:
    every_lane = ir.IntType(LANES)(-1)
    kind = ir.FunctionType(VECTOR, [VECTOR, VECTOR, every_lane.type])
    function = cgutils.get_or_insert_function(
        call.builder.module, kind, f"llvm.x86.avx512.{instruction}.ps.512"
    )
    return call.builder.call(function, [vector, VECTOR(None), every_lane])


@_primitive(blocks.rough_inverse, _broadcast)
def _rough_inverse(call: Call) -> Any:
    if HAS_AVX512:
        return [_estimate(call, "rcp14", vector) for vector in call.vectors(0, call.result)]
    return [call.builder.fdiv(_all(1.0), vector) for vector in call.vectors(0, call.result)]


@_primitive(blocks.rough_inverse_root, _broadcast)
def _rough_inverse_root(call: Call) -> Any:
    if HAS_AVX512:
        return [_estimate(call, "rsqrt14", vector) for vector in call.vectors(0, call.result)]
    roots = [call.intrinsic("sqrt", vector) for vector in call.vectors(0, call.result)]
    return [call.builder.fdiv(_all(1.0), root) for root in roots]


def _polynomial(call: Call, x: Any, coefficients: list[float]) -> Any:
    """The coefficients start with the constant."""
    total = _all(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = call.intrinsic("fmuladd", total, x, _all(coefficient))
    return total


@_primitive(blocks.exp, _broadcast)
def _exp(call: Call) -> Any:
    """2^k e^r, with k whole and r small. The power is written straight into a float's exponent."""
    builder, results = call.builder, []
    for x in call.vectors(0, call.result):
        x = builder.select(builder.fcmp_ordered("<", x, _all(-88.0)), _all(-88.0), x)
        x = builder.select(builder.fcmp_ordered(">", x, _all(89.0)), _all(89.0), x)
        shifted = call.intrinsic("fmuladd", x, _all(1 / math.log(2)), _all(_ROUNDER + _EXPONENT_BIAS))
        whole = builder.fsub(shifted, _all(_ROUNDER + _EXPONENT_BIAS))
        rest = call.intrinsic("fmuladd", whole, _all(-math.log(2)), x)
        power = builder.shl(builder.bitcast(shifted, WHOLES), WHOLES([_MANTISSA_BITS] * LANES))
        series = _polynomial(call, rest, [1 / math.factorial(n) for n in range(7)])
        results.append(builder.fmul(builder.bitcast(power, VECTOR), series))
    return results


@_primitive(blocks.log, _broadcast)
def _log(call: Call) -> Any:
    """k log 2 + log m, with m from √½ to √2, where log m = 2 atanh((m - 1) / (m + 1))."""
    builder, shift, results = call.builder, WHOLES([_MANTISSA_BITS] * LANES), []
    for x in call.vectors(0, call.result):
        bits = builder.bitcast(x, WHOLES)
        whole = builder.ashr(builder.sub(bits, builder.bitcast(_all(math.sqrt(0.5)), WHOLES)), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(whole, shift)), VECTOR)
        z = builder.fdiv(builder.fsub(m, _all(1.0)), builder.fadd(m, _all(1.0)))
        series = builder.fmul(z, _polynomial(call, builder.fmul(z, z), [2, 2 / 3, 2 / 5, 2 / 7]))
        results.append(call.intrinsic("fmuladd", builder.sitofp(whole, VECTOR), _all(math.log(2)), series))
    return results


def _select(comparison: str, call: Call) -> Any:
    builder, operands = call.builder, [call.vectors(position, call.result) for position in range(4)]
    return [
        builder.select(builder.fcmp_ordered(comparison, value, limit), then, otherwise)
        for value, limit, then, otherwise in zip(*operands, strict=True)
    ]


def _arithmetic(instruction: str, call: Call) -> Any:
    pairs = zip(call.vectors(0, call.result), call.vectors(1, call.result), strict=True)
    return [getattr(call.builder, instruction)(*pair, flags=["contract"]) for pair in pairs]


_primitive(blocks.if_above, _broadcast)(partial(_select, ">"))
_primitive(blocks.if_below, _broadcast)(partial(_select, "<"))

_OPERANDS = (BlockType, BlockType), (BlockType, types.Number), (types.Number, BlockType)
_INSTRUCTIONS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
for _operator, _instruction in _INSTRUCTIONS.items():
    _primitive(_operator, _broadcast, *_OPERANDS)(partial(_arithmetic, _instruction))
