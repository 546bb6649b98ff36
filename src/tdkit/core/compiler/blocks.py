"""Blocks of float32 that compiled code holds in vector registers. Run as Python, they are NumPy arrays.

Blocks add, subtract, multiply and divide, with each other and with numbers, and broadcast as arrays do. The
matrices that they are loaded from and stored to must have their columns side by side, and nothing checks that
a block lies within them. `block_lowering.py` has the compiled side.
"""

from typing import Any, TypeAlias

import numpy as np

from tdkit.core.arrays import Array

Block: TypeAlias = Any

LANES = 16
"""The columns of a narrow block. They fill one register of AVX-512, two of AVX2 and four of SSE or NEON."""
WIDEST = 4 * LANES
"""The columns of a wide block, on a CPU with enough registers. On the others it is as a narrow one."""


class BlockShape:
    """A constant for compiled code, which reads `columns` as it is on the CPU at hand."""

    def __init__(self, rows: int, *, wide: bool) -> None:
        self.rows, self.columns = rows, WIDEST if wide else LANES


def aligned_zeros(count: int) -> Array:
    """A float32 vector that starts on a cache line, so that no load of `LANES` numbers straddles two."""
    spare = np.zeros(count + LANES, np.float32)
    start = -spare.ctypes.data % (4 * LANES) // 4
    return spare[start : start + count]


def window(vector: Array, start: int, rows: int, columns: int, stride: int) -> Array:
    """A matrix within a float32 vector, whose rows begin `stride` apart. A stride of 0 repeats one row."""
    return np.ndarray((rows, columns), np.float32, vector.data, 4 * start, (4 * stride, 4))


def zero(shape: BlockShape) -> Block:
    return np.zeros((shape.rows, shape.columns), np.float32)


def load(matrix: Array, row: int, column: int, shape: BlockShape) -> Block:
    return matrix[row : row + shape.rows, column : column + shape.columns].copy()


def store(matrix: Array, row: int, column: int, block: Block) -> None:
    matrix[row : row + block.shape[0], column : column + block.shape[1]] = block


def store_column(matrix: Array, row: int, column: int, block: Block) -> None:
    """Store only the block's first column."""
    matrix[row : row + len(block), column] = block[:, 0]


def add_product(block: Block, left: Array, right: Array, row: int, column: int) -> Block:
    """`block` plus the block of `left @ right` that starts at this row and column. `left` may be any view."""
    rows, columns = block.shape
    return block + left[row : row + rows] @ right[:, column : column + columns]


def row_sums(block: Block) -> Block:
    """Of a narrow block: each row's sum, in all of its columns."""
    return block.sum(axis=1, keepdims=True).repeat(LANES, axis=1)


def transposed(block: Block) -> Block:
    """Of a narrow block with `LANES` rows."""
    return block.T


def root(block: Block) -> Block:
    return np.sqrt(block)


def rough_inverse(block: Block) -> Block:
    """1 / block. With AVX-512 it is good only to 1 part in 16,000, and much quicker than dividing."""
    return 1.0 / block


def rough_inverse_root(block: Block) -> Block:
    """As `rough_inverse`, of the square root."""
    return 1.0 / np.sqrt(block)


def exp(block: Block) -> Block:
    """Compiled, it is within 2e-6 of the truth in ratio. It gives 0 below -88, and infinity above 88.4."""
    return np.exp(block)


def log(block: Block) -> Block:
    """For positive, finite numbers that are not subnormal. Compiled, it gives nonsense for others."""
    return np.log(block)


def if_above(block: Block, limit: Block | float, then: Block | float, otherwise: Block | float) -> Block:
    """Entry by entry, `then if block > limit else otherwise`."""
    return np.where(block > limit, then, otherwise).astype(np.float32)


def if_below(block: Block, limit: Block | float, then: Block | float, otherwise: Block | float) -> Block:
    """Entry by entry, `then if block < limit else otherwise`."""
    return np.where(block < limit, then, otherwise).astype(np.float32)
