"""Reads values from a learner's weights: for one observation, for many, or for every state."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tdkit.core.arrays import Bools, Floats, check_fits
from tdkit.engine.view import View
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import NO_MASK
from tdkit.envs.spaces import Finite
from tdkit.learners.kit import Kit


class Readout:
    """Shows the first `columns` of the weights. `refresh`, if there is one, brings them up to date."""

    def __init__(
        self, kit: Kit, weights: Weights, columns: int, refresh: Callable[[], None] | None = None
    ) -> None:
        self.view = View.of(kit.encoder, weights, columns)
        self._kit, self._columns, self._refresh = kit, columns, refresh
        problem, reader = kit.problem, kit.reader
        states = reader.size if isinstance(reader, Finite) and reader.plain else 0
        self.plain_states = states if problem.actions and problem.actions.plain and not problem.masked else 0
        """An int below this is a state's own number, and so is its action: neither needs converting."""

    @cached_property
    def best_action(self) -> Callable[[Any], int]:
        """From an observation that is already read, to the number of the first of its best actions."""
        return self._bind(View.best_action)

    @cached_property
    def best_value(self) -> Callable[[Any], float]:
        return self._bind(View.best_value)

    @cached_property
    def best_allowed(self) -> Callable[[Any, Bools], int]:
        """As `best_action`, within a mask. It leaves every value in `view.seen`."""
        return self._bind(View.look, NO_MASK)

    def _bind(self, kernel: Any, *more: Any) -> Callable[..., Any]:
        bound: Callable[..., Any] = kernel.bind(self.view, like=(self._kit.reader.blank(), *more))
        return bound

    def refresh(self) -> None:
        if self._refresh:
            self._refresh()

    def weights(self) -> Floats:
        """A copy, as `[features, columns]`."""
        self.refresh()
        return self.view.weights.read()[:, : self._columns]

    def rows(self, observations: Any) -> Floats:
        """A row of values for each observation."""
        self.refresh()
        return self.view.table(self._kit.reader.encode_many(observations))

    def table(self) -> Floats:
        """A row of values for each state."""
        states = self._kit.problem.observations
        if not isinstance(states, Finite):
            readers = "action_values, value or values" if self._kit.columns > 1 else "value or values"
            raise ValueError(
                f"There is no table of values for {states.space}. Ask about observations, with {readers}."
            )
        if self._kit.is_table:
            return np.ascontiguousarray(self.weights())
        check_fits(f"A table of {states.size:,} states", 16 * states.size, "Use value(observation).")
        if self._kit.reader is not states:
            return self.rows([states.decode(state) for state in range(states.size)])
        self.refresh()
        return self.view.table(np.arange(states.size))
