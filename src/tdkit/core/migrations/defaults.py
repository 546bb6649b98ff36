"""Two defaults changed that a file does not spell out. Files of version 1 get theirs written in."""

from typing import Any

import numpy as np

_HASHED_SIZE, _TILINGS = 2**18, 8


def keep_first_defaults(content: dict[str, Any]) -> None:
    if "agent" not in content["state"]:
        return
    options, agent = content["options"], content["state"]["agent"]
    if options.get("features") is None and "features" not in content["needs"] and _has_hashed_tiles(agent):
        tiles = {"tilings": _TILINGS, "tiles": 8, "low": None, "high": None, "size": _HASHED_SIZE}
        options["features"] = {"kind": "Tiles", "values": tiles}
    monte_carlo_control = "exploring_starts" in options  # by its option, so that subclasses count too
    counts_visits = any(path.endswith("step_size.visits") for path in agent)
    if monte_carlo_control and counts_visits and options.get("alpha") == "auto":
        options["alpha"] = {"kind": "VisitCount", "values": {"power": 1.0}}


def _has_hashed_tiles(agent: dict[str, Any]) -> bool:
    """They were the default for a Box of 5 or 6 coordinates."""
    return len(agent.get("current", ())) == _TILINGS and any(
        _HASHED_SIZE in np.shape(value) for value in agent.values()
    )
