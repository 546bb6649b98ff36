"""Giving parts their saved state, which must be safe for compiled code."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.compiler import Part, parts


def put_state(root: Part, state: dict[str, Any]) -> None:
    """Give a fresh part the saved state, which must fit it and be safe for compiled code to run on."""
    slots = list(parts.state_fields(root))
    for key in state.keys() ^ {key for key, _, _ in slots}:
        raise ValueError(f"The saved state does not fit this learner: they differ in having {key}")
    for key, part, name in slots:
        ours, saved = getattr(part, name), state[key]
        skip = name in getattr(part, "growing", ())  # its length is for `consistent` to judge
        if parts.describe(ours) != parts.describe(saved) or np.shape(ours)[skip:] != np.shape(saved)[skip:]:
            raise ValueError(
                f"The saved state does not fit this learner: its {key} is {_outline(saved)}, where the "
                f"features and environment given call for {_outline(ours)}"
            )
        if type(saved) is int:
            checks.integer(key, saved, -(2**63))
        setattr(part, name, saved)
    for path, part in parts.walk(root):
        if not part.consistent():
            raise ValueError(f"The saved state is damaged: {path or 'the agent'} contradicts itself")


def _outline(value: Any) -> str:
    return f"{np.asarray(value).dtype} of shape {np.shape(value)}"
