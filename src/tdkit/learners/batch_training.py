"""Batch training (Sutton 1988): sum the increments over the whole log, apply them, and repeat."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.progress import Pace
from tdkit.engine.agent import NO_LIMIT
from tdkit.engine.weights.deferred import Batched
from tdkit.experience.log import Log
from tdkit.learners.prediction import Prediction


class BatchPrediction(Prediction):
    """For rules whose increments are affine in the weights.

    Repeating with a small α creeps toward the weights at which the sum is zero. GMRES reaches the same point,
    through the same passes, in at most one pass for each feature.
    """

    def _converge(self, log: Log) -> Floats:
        from scipy.sparse.linalg import LinearOperator, gmres

        agent, pace, rows = (
            self._assemble(self._make_kit(self._options, batch=True)),
            Pace(),
            len(log.rewards),
        )
        weights = agent.rule.weights
        assert isinstance(weights, Batched)
        log = log.replace(truncated=log.truncated | (np.arange(rows) == rows - 1))
        unpaid = log.replace(rewards=np.zeros(rows))

        def increments(of: Log, at: Any) -> tuple[Floats, Floats]:
            weights.write(at.reshape(-1, 1))
            weights.pending.write(0.0)
            td_errors = of.run(agent, rows, pace)
            return weights.pending.read()[:, 0], td_errors

        start = self.weights
        wanted, size = increments(log, start)[0], len(start)
        floor = 1e-14 * float(np.linalg.norm(increments(log, 0 * start)[0]))
        operator = LinearOperator((size, size), lambda at: -increments(unpaid, at)[0], dtype=float)
        change, _ = gmres(operator, wanted, rtol=1e-13, atol=floor, restart=min(size, 1000), maxiter=10)
        left, td_errors = increments(log, start + change)
        if not np.linalg.norm(left) <= 1e-6 * np.linalg.norm(wanted) + 1e6 * floor:
            raise ValueError(
                "Batch training has no limit on this log: with gamma=1, some states never lead to an end. "
                "Use a gamma below 1. The weights are unchanged."
            )
        self._switch(None, NO_LIMIT)
        self.weights = start + change
        return td_errors
