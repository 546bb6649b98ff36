"""Batch training (Sutton 1988): sum the increments over the whole log, apply them, and repeat."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.progress import Pace
from tdkit.engine.agent import Agent
from tdkit.engine.weights.deferred import Batched
from tdkit.experience.log import Log

_ROUNDING = 1e-14
"""Relative to the increments from weights of zero, what rounding alone can leave."""
_SETTLED = 1e-6
"""The share of the first increments that may be left. Where there is no limit, far more is."""


def batch_limit(agent: Agent, log: Log, start: Floats) -> tuple[Floats, Floats]:
    """The weights that batch training reaches from `start`, and the log's TD errors there.

    The agent must have `Batched` weights, and a rule whose increments are affine in them. Repeating with a
    small α creeps toward the weights at which the increments sum to zero. GMRES reaches the same point,
    through the same passes, in at most one pass for each feature.
    """
    from scipy.sparse.linalg import LinearOperator, gmres

    weights, pace, rows, size = agent.rule.weights, Pace(), len(log.rewards), len(start)
    assert isinstance(weights, Batched)
    log = log.replace(truncated=log.truncated | (np.arange(rows) == rows - 1))
    without_rewards = log.replace(rewards=np.zeros(rows))

    def increments(over: Log, at: Any) -> tuple[Floats, Floats]:
        weights.write(at.reshape(-1, 1))
        weights.pending.write(0.0)
        td_errors = over.run(agent, rows, pace)
        return weights.pending.read()[:, 0], td_errors

    first, _ = increments(log, start)
    floor = _ROUNDING * float(np.linalg.norm(increments(log, np.zeros(size))[0]))
    operator = LinearOperator((size, size), lambda at: -increments(without_rewards, at)[0], dtype=float)
    change, _ = gmres(operator, first, rtol=1e-13, atol=floor, restart=min(size, 1000), maxiter=10)
    left, td_errors = increments(log, start + change)
    if not np.linalg.norm(left) <= _SETTLED * np.linalg.norm(first) + floor / _SETTLED:
        raise ValueError(
            "Batch training has no limit on this log: with gamma=1, some states never lead to an end. "
            "Use a gamma below 1. The weights are unchanged."
        )
    return start + change, td_errors
