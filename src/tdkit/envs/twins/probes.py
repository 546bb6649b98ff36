"""Tries what tdkit knows of Gymnasium's environments against their own code, which a release may change.

The probes step a shallow copy, whose state is its own, so the user's environment is left as it was.
"""

import copy
from typing import Any

import numpy as np

from tdkit.envs.model import Model
from tdkit.envs.twins.classic import Physics
from tdkit.envs.twins.episodes import NumpyDraws

_STATES = 48  # enough to meet each ending and each clipped speed, in a few milliseconds
_STEPS = 200
_CLOSE: dict[str, Any] = {"rtol": 1e-5, "atol": 1e-6}  # observations are float32


def follows_physics(env: Any, twin: Physics) -> bool:
    """Do the two start alike, and take the same step from states all over the range?"""
    scratch, random = _scratch(env), np.random.default_rng(0)
    draws: Any = NumpyDraws(0)
    first, _ = scratch.reset(seed=0)
    if not np.allclose(twin.reset(draws), first, **_CLOSE):
        return False
    for state in random.uniform(-1, 1, (_STATES, len(twin.state))) * twin.reach:
        action: Any = int(random.integers(twin.choices)) if twin.choices else random.uniform(-3, 3, 1)
        scratch.state, scratch.steps_beyond_terminated, twin.state[:] = state.copy(), None, state
        observation, reward, terminated, truncated, _ = scratch.step(action)
        ours, our_reward, our_ending = twin.step(action, draws)
        if truncated or our_ending != terminated:
            return False
        if not np.allclose([*ours, our_reward], [*observation, reward], **_CLOSE):
            return False
    return True


def follows_model(env: Any, model: Model) -> bool:
    """Is all that happens in a short random walk possible in the model?"""
    scratch, shape = _scratch(env), [space.n for space in getattr(env.observation_space, "spaces", ())]

    def row_of(observation: Any) -> int:
        return int(np.ravel_multi_index(observation, shape) if shape else observation)

    def states_of(row: int) -> Any:
        return [row] if model.disguises is None else np.flatnonzero(model.rows == row)

    row, ended = 0, True
    for step, action in enumerate(np.random.default_rng(0).integers(model.actions, size=_STEPS).tolist()):
        if ended:
            row = row_of(scratch.reset(seed=None if step else 0)[0])
            if not model.start[states_of(row)].any():
                return False
        observation, reward, ended, truncated, _ = scratch.step(action)
        pairs = [state * model.actions + action for state in states_of(row)]
        row = row_of(observation)
        possible = [
            (model.rewards[i], model.ends[i], model.rows[model.targets[i]])
            for pair in pairs
            for i in range(model.offsets[pair], model.offsets[pair + 1])
        ]
        if truncated or (reward, ended, row) not in possible:
            return False
    return True


def _scratch(env: Any) -> Any:
    scratch = copy.copy(env)
    scratch.render_mode = None
    return scratch
