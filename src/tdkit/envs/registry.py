"""Registers tdkit's environments with Gymnasium, by name, so that none of their code is imported yet."""

from typing import Any

import gymnasium

_GRID = "gridworld:Gridworld"
_WINDY = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
_MAZE = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
_JUMPS = {"A": ["a", 10], "B": ["b", 5]}

_ENVIRONMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "RandomWalk": ("textbook:RandomWalk", {}),
    "RandomWalk19": ("textbook:RandomWalk", {"states": 19, "left": -1}),
    "RandomWalk1000": ("textbook:RandomWalk", {"states": 1000, "left": -1, "jump": 100}),
    "Gridworld": (_GRID, {}),
    "JumpGridworld": (
        _GRID,
        {
            "layout": ".A.B.\n.....\n...b.\n.....\n.a...",
            "jumps": _JUMPS,
            "step_reward": 0,
            "rewards": {"#": -1},
        },
    ),
    "WindyGridworld": (_GRID, {"layout": _WINDY, "wind": [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]}),
    "DynaMaze": (_GRID, {"layout": _MAZE, "step_reward": 0, "rewards": {"G": 1}}),
    "MaximizationBias": ("textbook:MaximizationBias", {}),
    "Baird": ("textbook:Baird", {}),
    "BoyanChain": ("textbook:BoyanChain", {}),
    "AccessControl": ("textbook:AccessControl", {}),
    "Conditioning": ("textbook:Conditioning", {}),
}


def register() -> None:
    """Add the `tdkit/...` ids to Gymnasium's registry, unless they are there."""
    for name, (home, options) in _ENVIRONMENTS.items():
        if (id := f"tdkit/{name}-v0") not in gymnasium.registry:
            gymnasium.register(id, f"tdkit.envs.{home}", kwargs=options)
