"""Reading what has been learned, which changes nothing."""

import math
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import Part, Scratch, brief, kernel
from tdkit.core.progress import spans
from tdkit.engine.policies import greedy, highest
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import first_best
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.features.encoders import Encoder


class View(Part):
    """Features and weights without their rule, so that all methods share this compiled code."""

    encoder: Final[Encoder]
    weights: Weights
    row: Scratch
    seen: Scratch
    no_mask: Final[Bools]

    @classmethod
    def of(cls, encoder: Encoder, weights: Weights, columns: int) -> "View":
        return cls(
            encoder, weights, row=encoder.rows(1)[0], seen=np.zeros(columns), no_mask=np.zeros(0, bool)
        )

    def values(self, observation: Any) -> Floats:
        return self.weights.values(self.encoder.encode(observation, self.row))[: len(self.seen)]

    @kernel
    @brief
    def look(self, observation: Any, mask: Bools) -> int:
        """Put the values in `seen`, and return the first of the best allowed actions."""
        values = self.values(observation)
        for column in range(len(values)):
            self.seen[column] = values[column]
        return greedy(values, mask, 0.0)

    @kernel
    @brief
    def best_action(self, observation: Any) -> int:
        """The first of the best actions. Quicker than `look`, as no array is passed."""
        return greedy(self.values(observation), self.no_mask[:0], 0.0)

    @kernel
    @brief
    def best_value(self, observation: Any) -> float:
        return highest(self.values(observation), self.no_mask[:0])

    @kernel
    def fill(self, observations: Array, table: Floats) -> None:
        for row in range(len(table)):
            values = self.values(observations[row])
            for column in range(len(values)):
                table[row, column] = values[column]

    def table(self, observations: Array) -> Floats:
        table = zeros("The table of values", len(observations), len(self.seen))
        for rows in spans(len(table)):
            self.fill(observations[rows], table[rows])
        return table

    @kernel
    def choose(self, observations: Array, masks: Bools, actions: Ints) -> None:
        for row in range(len(actions)):
            actions[row] = greedy(self.values(observations[row]), masks[row], 0.0)

    def best_actions(self, observations: Array, masks: Bools) -> Ints:
        """The first of the best allowed actions, for each row. Python only."""
        if (values := self.weights.values_at_once(observations)) is not None:
            return first_best(values[:, : len(self.seen)], masks)
        actions = np.empty(len(observations), np.int64)
        for rows in spans(len(actions)):
            self.choose(observations[rows], masks[rows], actions[rows])
        return actions


class NoTruth(Part):
    def error(self) -> float:
        return 0.0


class Truth(NoTruth):
    """Exact values to measure against: of states, or of each allowed action in them."""

    learned: View
    observations: Final[Ints]
    exact: Final[Floats]  # [states, 1 or actions]
    masks: Final[Bools]  # of no width if all actions are allowed
    count: Final[int]

    @classmethod
    def of(cls, truth: Any, view: View, problem: Problem) -> "Truth":
        if not isinstance(problem.observations, Finite):
            raise ValueError(f"truth= needs a finite observation space, not {problem.observations.space}")
        exact = checks.numeric("truth", getattr(truth, "v", truth))
        states, columns, model = problem.observations.size, len(view.seen), problem.known_model()
        if exact.shape not in ((states,), (states, columns)):
            wanted = f"({states},) or ({states}, {columns})" if columns > 1 else f"({states},)"
            raise ValueError(f"truth must have shape {wanted}, not {exact.shape}")
        counted = np.ones(states, bool) if model is None else model.reachable
        masks = np.ones((states, 0), bool) if model is None or model.masks is None else model.allowed
        masks = masks if columns > 1 else masks[:, :0]
        if exact.ndim == 2:  # td.solve marks a forbidden action with -inf
            masks = (exact != -math.inf) & (masks if masks.size else True)
            checks.require("truth", exact, np.isfinite(exact) | ~masks | ~counted[:, None], "finite")
        else:
            checks.require("truth", exact, np.isfinite(exact) | ~counted, "finite")
        rows = np.flatnonzero(counted)
        count = masks[rows].sum() if exact.ndim == 2 else len(rows)
        return cls(
            learned=view,
            observations=rows,
            exact=exact.reshape(states, -1)[rows],
            masks=masks[rows],
            count=max(count, 1),
        )

    @kernel
    def error(self) -> float:
        """Root mean square."""
        total = 0.0
        for row in range(len(self.exact)):
            values = self.learned.values(self.observations[row])
            exact, mask = self.exact[row], self.masks[row]
            if len(exact) == 1:
                total += (highest(values, mask) - exact[0]) ** 2
            else:
                for action in range(len(exact)):
                    total += (values[action] - exact[action]) ** 2 if mask[action] else 0.0
        return math.sqrt(total / self.count)
