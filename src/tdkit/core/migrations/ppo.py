"""Version 2 of PPO's files, whose networks no longer belong to torch."""

from typing import Any

import numpy as np


def rewrite_ppo(content: dict[str, Any]) -> None:
    state = content["state"]
    if not state.keys() >= {"model", "rollout", "twins"}:  # by its state, so that subclasses count too
        return
    _keep_the_same_inputs_and_heads(content)
    state["model"]["networks"] = _named(state["model"]["networks"])
    actions = state["rollout"]["actions"]
    state["rollout"]["actions"] = actions.reshape(*actions.shape[:2], -1)
    state["diagnostics"] = {}


def _keep_the_same_inputs_and_heads(content: dict[str, Any]) -> None:
    """Version 1 made every finite state one-hot, read all else as numbers, and had one head for actions."""
    options, (observations, actions) = content["options"], content["subject"]["spaces"]
    discrete = content["state"]["rollout"]["actions"].dtype.kind == "i"
    options["joint_actions"] = discrete and not actions.startswith("Discrete")
    if (
        "features" in content["needs"]
        or options["features"] is not None
        or observations.startswith("Discrete")
    ):
        return
    if not content["state"]["model"]["inputs"]:
        options["features"] = {"kind": "OneHot", "values": {}}
    elif not observations.startswith("Box"):
        options["features"] = {"kind": "Identity", "values": {}}


def _named(arrays: list[Any]) -> dict[str, Any]:
    """The list held the weights, and then Adam's means, squares and counts: one each for every parameter."""
    steps, count = arrays[-1], len(arrays) // 4
    while not _ends_with_moments(arrays, count):
        count -= 1
    return {
        "weights": arrays[: -3 * count],
        "means": arrays[-3 * count : -2 * count],
        "squares": arrays[-2 * count : -count],
        "steps": int(steps),
    }


def _ends_with_moments(arrays: list[Any], count: int) -> bool:
    if count < 1:
        raise ValueError("its networks' arrays are not those of Adam")
    shapes = [array.shape for array in arrays]
    counted = all(np.array_equal(array, arrays[-1]) for array in arrays[-count:])
    return counted and shapes[-3 * count : -2 * count] == shapes[-2 * count : -count]
