"""Names for the array types in use, and allocation that refuses what cannot fit."""

import math
import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

# Windows has no sysconf, but there an allocation that cannot fit fails at once.
MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**40


def check_fits(what: str, size: float, advice: str) -> None:
    """Refuse `size` bytes if they are over half of this machine's memory."""
    if size > MEMORY / 2:
        raise ValueError(
            f"{what} is too large: it would take {min(size, 1e300) / 2**30:.3g} GiB of memory, and the limit "
            f"is half of this machine's {MEMORY / 2**30:.3g} GiB. {advice}"
        )


def zeros(what: str, *shape: int, dtype: DTypeLike = np.float64) -> Array:
    """`np.zeros`, for a shape that the user controls."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    check_fits(f"{what}, of shape {shape},", size, "Use a smaller problem or fewer features.")
    return np.zeros(shape, dtype)


def read_only(array: Array) -> Array:
    """For a copy that is handed out: writing to it would look as if it changed the learner."""
    array.flags.writeable = False
    return array
