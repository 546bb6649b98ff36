"""How users read and set what a learner knows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, check_fits
from tdkit.engine.view import View
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import NO_MASK
from tdkit.envs.spaces import Finite
from tdkit.learners.learner import Learner


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Readable(Learner):
    @property
    def weights(self) -> Floats:
        """A read-only copy: `[features]`, or `[features, actions]`. Assign to it to set them."""
        weights = self._fresh(self._view).weights.read()[:, : self._kit.columns]
        return read_only(weights if self.controls else weights[:, 0])

    @weights.setter
    def weights(self, weights: Any) -> None:
        self._write(self._kit.shaped("weights", weights))

    def _write(self, weights: Floats) -> None:
        self._shown().write(weights)

    def _shown(self) -> Weights:
        """The weights that hold what is learned."""
        return self._agent.rule.weights

    @cached_property
    def _view(self) -> View:
        return View.of(self._kit.encoder, self._shown(), self._kit.columns)

    @cached_property
    def _look(self) -> Callable[[Any, Bools], int]:
        look: Callable[..., int] = View.look.bind(self._view, like=(self._kit.reader.blank(), NO_MASK))
        return look

    @cached_property
    def _best(self) -> Callable[[Any], tuple[int, float]]:
        best: Callable[..., Any] = View.best.bind(self._view, like=(self._kit.reader.blank(),))
        return best

    def _truth_view(self) -> View:
        return self._view

    def _fresh(self, view: View) -> View:
        if refresh := self._refresher():
            refresh()
        return view

    def _table(self, view: View) -> Floats:
        """A row for each state."""
        states, kit = self.problem.observations, self._kit
        if not isinstance(states, Finite):
            raise ValueError(
                f"There is no table of values for {states.space}. Ask about observations, with "
                f"{'action_values, ' * self.controls}value or values."
            )
        if kit.is_table:
            return np.ascontiguousarray(self._fresh(view).weights.read()[:, : len(view.seen)])
        check_fits(f"A table of {states.size:,} states", 16 * states.size, "Use value(observation).")
        if kit.reader is states:
            return self._fresh(view).table(np.arange(states.size))
        return self._rows(view, [states.decode(state) for state in range(states.size)])

    def _rows(self, view: View, observations: Any) -> Floats:
        return self._fresh(view).table(self._kit.reader.encode_many(observations))
