"""Products of small float32 matrices, a block of registers at a time.

BLAS takes three times as long at these sizes: it repacks both matrices in every call, and cannot apply an
activation to sums while they are still in registers. That is the reason to write these.
"""

from typing import Any

from tdkit.core.arrays import Array
from tdkit.core.compiler import inline, outlined
from tdkit.core.compiler.blocks import (
    LANES,
    Block,
    BlockShape,
    add_product,
    load,
    row_sums,
    store,
    store_column,
    transposed,
    zero,
)

TALL = 4
"""Rows in a block. Four rows of sums keep a core's multipliers busy, and fit in its registers."""
WIDE, NARROW = BlockShape(TALL, wide=True), BlockShape(TALL, wide=False)
WIDE_ROW, NARROW_ROW = BlockShape(1, wide=True), BlockShape(1, wide=False)
_SQUARE = BlockShape(LANES, wide=False)


@inline
def unchanged(sums: Block, former: Block) -> Block:
    return sums


@inline
def _multiply_rows(matrices: Any, finish: Any, first: int, last: int, column: int, shape: BlockShape) -> None:
    out, left, right, start = matrices
    for row in range(first, last, shape.rows):
        sums = add_product(load(start, row, column, shape), left, right, row, column)
        store(out, row, column, finish(sums, load(out, row, column, shape)))


@inline
@outlined
def multiply(out: Array, left: Array, right: Array, start: Array, finish: Any) -> None:
    """out = finish(start + left @ right, out), for an `out` whose columns are a multiple of `LANES`."""
    rows, columns = out.shape
    matrices, tall, wide = (out, left, right, start), rows - rows % TALL, columns - columns % WIDE.columns
    for column in range(0, wide, WIDE.columns):
        _multiply_rows(matrices, finish, 0, tall, column, WIDE)
        _multiply_rows(matrices, finish, tall, rows, column, WIDE_ROW)
    for column in range(wide, columns, LANES):
        _multiply_rows(matrices, finish, 0, tall, column, NARROW)
        _multiply_rows(matrices, finish, tall, rows, column, NARROW_ROW)


@inline
def _dot_rows(
    out: Array, left: Array, right: Array, start: Array, first: int, last: int, shape: BlockShape
) -> None:
    for row in range(first, last, shape.rows):
        for other in range(len(right)):
            sums = zero(shape)
            for column in range(0, left.shape[1], LANES):
                sums = sums + load(left, row, column, shape) * load(right, other, column, NARROW_ROW)
            store_column(out, row, other, row_sums(sums) + start[other])


@inline
@outlined
def multiply_transposed(out: Array, left: Array, right: Array, start: Array) -> None:
    """out = start + left @ right.T, for an `out` however thin. `left` has a multiple of `LANES` columns."""
    tall = len(left) - len(left) % TALL
    _dot_rows(out, left, right, start, 0, tall, NARROW)
    _dot_rows(out, left, right, start, tall, len(left), NARROW_ROW)


@inline
def _add_column_sums(out: Array, matrix: Array, first: int, last: int, shape: BlockShape) -> None:
    for column in range(first, last, shape.columns):
        sums = load(out, 0, column, shape)
        for row in range(len(matrix)):
            sums = sums + load(matrix, row, column, shape)
        store(out, 0, column, sums)


@inline
def add_column_sums(out: Array, matrix: Array) -> None:
    """To the one row of `out`, whose columns are a multiple of `LANES`."""
    wide = out.shape[1] - out.shape[1] % WIDE_ROW.columns
    _add_column_sums(out, matrix, 0, wide, WIDE_ROW)
    _add_column_sums(out, matrix, wide, out.shape[1], NARROW_ROW)


@inline
def copy(out: Array, matrix: Array) -> None:
    """For any shape. A thin matrix goes by columns, as a loop along a short row takes longer to set up."""
    rows, columns = matrix.shape
    if columns < LANES:
        for column in range(columns):
            for row in range(rows):
                out[row, column] = matrix[row, column]
        return
    for row in range(rows):
        for column in range(0, columns - LANES, LANES):
            store(out, row, column, load(matrix, row, column, NARROW_ROW))
        store(out, row, columns - LANES, load(matrix, row, columns - LANES, NARROW_ROW))


@inline
def transpose(out: Array, matrix: Array) -> None:
    """For sides that are multiples of `LANES`."""
    for row in range(0, out.shape[1], LANES):
        for column in range(0, len(out), LANES):
            store(out, column, row, transposed(load(matrix, row, column, _SQUARE)))
