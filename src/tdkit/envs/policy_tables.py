"""Reads the forms that a given policy can take: "uniform", actions, probabilities, a function or an agent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats, zeros
from tdkit.envs.spaces import Finite

_PROBES = 2000  # calls that a function must answer consistently before its table is trusted


def policy_table(
    policy: Any,
    observations: Finite,
    actions: Finite,
    masks: Bools | None = None,
    name: str = "policy",
    unused: Bools | None = None,
) -> Floats:
    """`policy` as [states, actions] probabilities. With `masks`, only allowed actions keep theirs.

    The rows of `unused` states, such as terminal ones, may be all zero.
    """
    if hasattr(policy, "policy"):  # an agent, or a solution
        policy = policy.policy(masks=masks) if getattr(policy, "controls", False) else policy.policy
    shape = observations.size, actions.size
    if isinstance(policy, str):
        checks.choice(name, policy, ["uniform"])
        table = zeros(name, *shape) + 1 / actions.size
    elif callable(policy):
        table = tabulate(policy, observations, actions, name)
    elif (array := checks.numeric(name, policy, None)).shape == shape[:1]:
        table = zeros(name, *shape)
        table[np.arange(len(array)), numbered(actions).encode_many(array, name)] = 1
    elif array.shape == shape:
        blank = ~array.any(axis=1, keepdims=True) & (False if unused is None else unused[:, None])
        table = checks.probabilities(name, np.where(blank, 1 / actions.size, array))
    else:
        raise ValueError(
            f"{name} must have shape {shape[:1]} (actions) or {shape} (probabilities), not {array.shape}"
        )
    return table if masks is None else restrict(table, masks)


def numbered(actions: Finite) -> Finite:
    """How arrays name actions: as the space does if it is `Discrete`, and otherwise by row number."""
    if isinstance(actions.space, Discrete):
        return actions
    return Finite(Discrete(actions.size), [(0, actions.size)])


def restrict(probabilities: Floats, masks: Bools) -> Floats:
    """Rescale over the allowed actions. Where none of them has any chance, they share it equally."""
    kept = probabilities * masks
    kept = np.where(kept.any(axis=-1, keepdims=True), kept, masks | ~masks.any(axis=-1, keepdims=True))
    return np.asarray(kept / kept.sum(axis=-1, keepdims=True))


def ask(function: Callable[[Any], Any], observation: Any, actions: Finite, name: str) -> Floats:
    """A function's answer, which is an action or a probability for each, as probabilities."""
    answer = function(observation)
    if np.shape(answer) == (actions.size,) and np.shape(answer) != actions.space.shape:
        return checks.probabilities(f"{name}'s probabilities", answer)
    row = np.zeros(actions.size)
    row[actions.encode(answer, f"{name}'s action")] = 1
    return row


def tabulate(function: Callable[[Any], Any], observations: Finite, actions: Finite, name: str) -> Floats:
    """A function's probabilities in every state. Refuses one that draws its action at random."""
    table = zeros(name, observations.size, actions.size)
    for probe in range(max(2 * observations.size, _PROBES)):
        row = probe % observations.size
        answer = ask(function, observations.decode(row), actions, name)
        if probe > row and (answer != table[row]).any():
            raise ValueError(
                f"{name} gave two answers for observation {observations.decode(row)}. "
                "Have it return its probabilities instead of a random action."
            )
        table[row] = answer
    return table
