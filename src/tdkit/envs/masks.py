"""Action masks: which actions are allowed. An empty mask allows all."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, MultiBinary

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Ints
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector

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


def dimension_masks(mask: Any, space: Any, counts: list[int], name: str = "mask") -> Bools:
    """The masks of an action's dimensions, which have `counts` choices, joined end to end.

    They may come joined, as Stable-Baselines3 takes them, or as the space's own `sample` does.
    """
    if isinstance(space, MultiBinary) and getattr(mask, "shape", None) == space.shape:
        forced = checks.numeric(name, mask, None).ravel()
        checks.require(name, forced, np.isin(forced, (0, 1, 2)), "0 or 1, or 2 to allow both")
        mask = np.column_stack([forced != 1, forced != 0]).ravel()
    if isinstance(space, Dict) and isinstance(mask, Mapping) and mask.keys() == space.keys():
        mask = [mask[key] for key in space]
    pieces = _pieces(mask)
    if len(pieces) == 1 and len(pieces[0]) == sum(counts):
        pieces = np.split(pieces[0], np.cumsum(counts)[:-1])
    if [len(piece) for piece in pieces] != counts:
        raise ValueError(
            f"{name} must hold flags for each dimension of {space}, as arrays of lengths {counts} or one of "
            f"{sum(counts)}, not {checks.show.repr(mask)}"
        )
    return np.concatenate([read_mask(piece, len(piece), f"{name}[{i}]") for i, piece in enumerate(pieces)])


def _pieces(mask: Any) -> list[Any]:
    """The vectors in a nest of sequences."""
    if isinstance(mask, list | tuple | np.ndarray) and np.iterable(mask) and len(mask):
        if isinstance(mask[0], list | tuple | np.ndarray):
            return [piece for part in mask for piece in _pieces(part)]
        return [mask]
    return []


def joint_mask(mask: Any, actions: Finite, name: str = "mask") -> Bools:
    """A flag for each action, from that or, if actions have several dimensions, from a mask for each."""
    if actions.plain or len(actions.low) == 1 or [len(piece) for piece in _pieces(mask)] == [actions.size]:
        return read_mask(mask, actions.size, name)
    counts = choice_counts(actions)
    flags = np.split(dimension_masks(mask, actions.space, counts, name), np.cumsum(counts)[:-1])
    return np.asarray(reduce(np.multiply.outer, flags).ravel())


def choice_counts(actions: Finite | Vector) -> list[int]:
    """How many whole numbers each dimension of a space can be."""
    return [int(count) for count in actions.high - actions.low + 1]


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
        return joint_mask(mask, problem.actions)
    if not problem.masked:
        return NO_MASK
    masks = model_masks(problem)
    if required or masks is None or type(state) is not int:
        raise missing_mask("mask=")
    return np.asarray(masks[state])


def masks_at(problem: Problem, read: Array, masks: Any, counts: list[int], *, required: bool) -> Bools:
    """`mask_at`, for a batch that has been read. The result has no columns if every action is allowed.

    `counts` are the choices in each of the action's dimensions, if those are chosen apart.
    """
    if masks is None and not problem.masked:
        return np.empty((len(read), 0), bool)
    if masks is None:
        known = None if required else model_masks(problem)
        if known is None or read.ndim != 1:  # only row numbers have one axis
            raise missing_mask("masks=")
        return np.asarray(known[read])
    allowed = checks.shaped("masks", checks.flags("masks", masks), (len(read), sum(counts)))
    for dimension in np.split(allowed, np.cumsum(counts)[:-1], axis=1):
        if not (some := dimension.any(axis=1)).all():
            raise ValueError(f"masks[{some.argmin()}] allows no action")
    return np.ascontiguousarray(allowed)


def first_best(scores: Array, allowed: Bools) -> Ints:
    """Each row's first allowed column with the highest score. Masks with no columns allow all."""
    return np.asarray((np.where(allowed, scores, -np.inf) if allowed.shape[1] else scores).argmax(axis=1))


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
