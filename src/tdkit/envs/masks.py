"""Action masks: which actions are allowed. An empty mask allows all."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools

NO_MASK = np.zeros(0, bool)


def read_mask(mask: Any, actions: int, name: str = "mask") -> Bools:
    if type(mask) is np.ndarray and mask.itemsize == 1 and mask.shape == (actions,):  # as Gymnasium gives it
        data = mask.tobytes()
        if 1 in data and not data.translate(None, b"\0\1"):
            return np.frombuffer(data, bool)
    allowed = checks.shaped(name, checks.flags(name, mask), (actions,))
    if not allowed.any():
        raise ValueError(f"{name} allows no action")
    return allowed


def missing_mask(where: str) -> ValueError:
    return ValueError(f"This learner obeys action masks (mask_actions=True), so it needs {where}")
