"""Sutton's 1988 rule, run by the engine: a sequence's TD(λ) increments are summed, and applied at its end."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tdkit.core.arrays import Floats
from tdkit.envs.spaces import Spaces
from tdkit.features import Identity
from tdkit.methods.td import TD
from tdkit.predictor.data.steps import Steps

PRESENTED = 500_000  # rows, counting repeats
STRETCH = 100  # rows; a discounted stream may never end, so its increments are applied this often


def learn(
    weights: Floats, x: Floats, steps: Steps, gamma: float, lam: float, alpha: float | None, repeat: bool
) -> Floats:
    """One pass over the sequences. With `repeat`, many, and the mean of the weights over the later half."""
    rows = np.flatnonzero(steps.known)
    if not len(rows):
        return weights
    following = np.minimum(rows + 1, len(steps.known) - 1)
    terminated = steps.ends[rows] | steps.closing[following]
    truncated = steps.open[following] | ((gamma < 1) & (rows % STRETCH == STRETCH - 1))
    log: dict[str, Any] = {"observations": x.T[rows], "next_observations": x.T[following]}
    space = Box(-np.inf, np.inf, (len(x),), np.float64)
    passes = int(np.clip(PRESENTED // len(rows), 1, 500)) if repeat else 1
    learned = np.empty((passes, *weights.shape))
    for output, rewards in enumerate(steps.rewards[:, rows]):
        critic = TD(
            Spaces(space), features=Identity(), update="episode", gamma=gamma, lam=lam, alpha=alpha or "auto"
        )
        critic.weights = weights[output]
        for after in learned:
            critic.replay(**log, rewards=rewards, terminated=terminated, truncated=truncated)
            after[output] = critic.weights
    return np.asarray(learned[passes // 2 :].mean(axis=0))
