"""Names for the array types in use, and allocation that refuses what cannot fit."""

import math
import os
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def usable_memory(root: Path = Path("/")) -> int:
    """The bytes of memory that this process may use: the machine's, or less in a container or a batch job."""
    if not hasattr(os, "sysconf"):  # on Windows, an allocation that cannot fit fails at once
        return 2**40
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for line in (_text(root / "proc/self/cgroup") or "0::/").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2 of Linux's control groups
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        texts = (_text(mount / folder / name) for folder in (own, *own.parents))  # each of them binds
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


MEMORY = usable_memory()


def check_fits(what: str, size: float, advice: str) -> None:
    """Refuse `size` bytes if they are over half of the memory that this process may use."""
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
