"""Action masks: which actions are allowed. An empty mask allows all."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite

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


def model_masks(problem: Problem) -> Bools | None:
    """`[states, actions]`, if the problem obeys masks and its model says what they are."""
    model = problem.known_model()
    return None if model is None or model.masks is None else model.allowed


def mask_at(problem: Problem, state: Any, mask: Any, *, required: bool) -> Bools:
    """The mask to act within: the one given or, unless one is `required`, the model's for this state.

    `state` is the observation as it was read: a row number, if the space is finite.
    """
    if mask is not None:
        assert problem.actions is not None
        return read_mask(mask, problem.actions.size)
    if not problem.masked:
        return NO_MASK
    masks = model_masks(problem)
    if required or masks is None or type(state) is not int:
        raise missing_mask("mask=")
    return np.asarray(masks[state])


def table_masks(problem: Problem, masks: Any) -> Bools | None:
    """The allowed actions in each state, for a policy's table: those given, or the model's, or all.

    None if the problem obeys masks that are not known. A state that allows nothing counts as allowing all.
    """
    assert isinstance(problem.observations, Finite)
    assert problem.actions is not None
    shape = problem.observations.size, problem.actions.size
    if masks is None:
        masks = model_masks(problem)
    if masks is None:
        return None if problem.masked else np.ones(shape, bool)
    allowed = checks.shaped("masks", checks.flags("masks", masks), shape)
    return np.asarray(allowed | ~allowed.any(axis=1, keepdims=True))
