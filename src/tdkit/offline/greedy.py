"""The cautious greedy policy of fitted action values."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.envs.masks import read_mask
from tdkit.envs.problem import Problem
from tdkit.experience.given_policies import PolicySnapshot
from tdkit.offline.bases import BumpBasis, LogInputs, ScaledBasis
from tdkit.offline.caution import trusted
from tdkit.offline.counted import TableQ
from tdkit.offline.episodes import readable
from tdkit.offline.iteration import FeatureQ
from tdkit.regression.forest import Forest

_BLOCK = 2**14
"""Observations that are judged at a time, so that their features need little memory."""


class Greedy(PolicySnapshot):
    """A function from an observation, and perhaps a mask, to each action's probability. It never changes.

    It takes the best action that the log shows well enough or, if there is none, the log's commonest.
    """

    def __init__(
        self, q: TableQ | FeatureQ, inputs: LogInputs | None, taken: Ints, caution: float, problem: Problem
    ) -> None:
        self.q, self.inputs, self.taken, self.caution = q, inputs, taken, caution
        self.reader = readable(problem)[0]
        self.spaces = problem.observations.space, problem.action_space
        self.compiled = False

    def frozen(self) -> Self:
        return self

    def __call__(self, observation: Any, mask: Any = None) -> Floats:
        allowed = True if mask is None else read_mask(mask, len(self.taken))
        return np.asarray(self.chances(np.array([self.reader.encode(observation)]), allowed)[0])

    def values(self, observations: Array, allowed: Bools | bool = True) -> Floats:
        """[rows, actions], for observations that are already read. An action that is not trusted has -inf."""
        table = np.empty((len(observations), len(self.taken)))
        allowed = np.broadcast_to(allowed, table.shape)
        for start in range(0, len(table), _BLOCK):
            rows = slice(start, start + _BLOCK)
            values, counts = self.q.judge(
                self.inputs(observations[rows]) if self.inputs else observations[rows]
            )
            table[rows] = np.where(trusted(counts, allowed[rows], self.caution), values, -np.inf)
        return table

    def chances(self, observations: Array, allowed: Bools | bool = True) -> Floats:
        """[rows, actions], for observations that are already read."""
        values = self.values(observations, allowed)
        judged = np.isfinite(values).any(axis=1, keepdims=True)
        best = np.where(judged, values, np.where(allowed, self.taken, -1)).argmax(axis=1)
        return np.asarray(best[:, None] == np.arange(len(self.taken)), float)


def revived(plain: dict[str, Any], inputs: LogInputs | None) -> TableQ | FeatureQ:
    """From the fields that were saved. Trees are checked, since compiled code follows their indices."""
    if inputs is None:
        table = TableQ(**plain)
        for name in ("values", "counts"):
            checks.shaped(f"The saved {name}", plain[name], (len(table.states), table.values.shape[-1]))
        return table
    forests = [Forest(**forest) for forest in plain["forests"]]
    for forest in forests:
        forest.check(inputs.encoder.size)
    basis: BumpBasis | ScaledBasis
    if "centers" in plain["basis"]:
        basis = BumpBasis(**plain["basis"])
        checks.shaped("The features that it was fitted on", basis.mean, (inputs.encoder.size,))
    else:
        basis = ScaledBasis(**plain["basis"])
        checks.require(
            "The saved features", basis.kept, basis.kept < inputs.encoder.size, "among those given"
        )
    return replace(FeatureQ(**plain), forests=forests, basis=basis)
