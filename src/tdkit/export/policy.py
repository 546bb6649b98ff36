"""The two ends of a policy's graph: how observations and masks come in, and how actions go out."""

from itertools import pairwise
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.envs.masks import choice_counts, model_masks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector, array_form
from tdkit.export.features import BUILT_IN, Features, coordinates, features_of, row_major_strides
from tdkit.export.graph import Graph, Port, Tensor, side_by_side
from tdkit.features.base import Reader
from tdkit.features.encoders import Encoder
from tdkit.features.given import FunctionReader, IndexReader
from tdkit.neural.minibatch.inputs import ByteReader

_OUTSIDE = "observation is outside its space"


class PolicyGraph(Graph):
    """A method calls `observe`, turns the features into numbers, and ends with `choose` or `steer`."""

    def __init__(self, problem: Problem, mask_actions: bool) -> None:
        super().__init__()
        self._problem, self._mask_actions = problem, mask_actions
        self._states: Tensor | None = None  # the observations' row numbers, if they have any
        self._masks: Tensor | None = None

    def observe(self, reader: Reader, encoder: Encoder) -> Features:
        """Add the input "observation", and return its features."""
        if isinstance(reader, Finite):
            self._states = read = self._row_numbers(reader)
        elif isinstance(reader, Vector):
            points = self._observations(reader).to(float)
            largest = np.finfo(float).max
            read = points.provided(points.within(-largest, largest), "observation is not finite")
        elif isinstance(reader, ByteReader):
            read = self._observations(reader.box)
        elif isinstance(reader, IndexReader):
            listed = "The features that are on, padded at the end with -1"
            indices = self.input(Port("observation", np.dtype(np.int64), ("active",), listed))
            read = indices.provided(indices.within(-1, reader.size - 1), _OUTSIDE)
        else:
            given = reader.function if isinstance(reader, FunctionReader) else reader
            name = getattr(given, "__name__", type(given).__name__)
            raise ValueError(f"features={name} cannot be exported, as it is a Python function. {BUILT_IN}")
        return features_of(encoder, read)

    def _observations(self, reader: Finite | Vector) -> Tensor:
        return self.input(_port("observation", reader.space)).shaped(len(reader.low))

    def _row_numbers(self, states: Finite) -> Tensor:
        lengths = np.array(choice_counts(states))
        places: Tensor = self._observations(states).to(np.int64) - states.low
        places = places.provided(places.within(0, lengths - 1), _OUTSIDE)
        return (places * row_major_strides(lengths)).sum_in_order(axis=1)

    def choose(self, scores: Tensor) -> None:
        """End with the first of the best allowed actions, given a score for each."""
        actions = self._problem.actions
        assert actions is not None
        best = _first_best(scores, self.allowed(actions.size))
        self._end(coordinates(best, np.array(choice_counts(actions))) + actions.low)

    def choose_each(self, scores: Tensor, dimensions: Vector) -> None:
        """As `choose`, given a score for each choice in each of the action's dimensions."""
        starts = np.cumsum([0, *choice_counts(dimensions)])
        allowed = self.allowed(int(starts[-1]))
        heads = [np.arange(start, end) for start, end in pairwise(starts)]
        best = [_first_best(scores.take(head), allowed and allowed.take(head)) for head in heads]
        self._end(side_by_side(best) + dimensions.low)

    def steer(self, outputs: Tensor, scale: Any) -> None:
        """End with continuous actions. `scale` has their `middle`, `radius`, `low` and `high`."""
        self._end((outputs * scale.radius + scale.middle).clip(scale.low, scale.high))

    def _end(self, actions: Tensor) -> None:
        """End with these `[batch, coordinates]` as the output "action"."""
        self.output(_port("action", self._problem.action_space), actions)

    def allowed(self, count: int) -> Tensor | None:
        """`[batch, count]` flags, or None if every action is allowed."""
        if self._problem.masked and self._masks is None:
            self._masks = self._add_masks(count)
        return self._masks

    def _add_masks(self, count: int) -> Tensor:
        """Where `act` would use the model's masks, they go inside the graph. Otherwise they are an input."""
        known = None if self._mask_actions else model_masks(self._problem)
        if known is not None and self._states is not None and known.shape[1] == count:
            return self._states.rows_of(known)
        return self.input(Port("mask", np.dtype(bool), (count,), "True for each action that is allowed"))


def _port(name: str, space: Any) -> Port:
    dtype, shape = array_form(space)
    return Port(name, dtype, shape, checks.show.repr(space))


def _first_best(scores: Tensor, allowed: Tensor | None) -> Tensor:
    if allowed is None:
        return scores.first_highest()
    any_allowed = allowed.to(np.float32).reduce("ReduceSum", axis=1).to(bool)
    return scores.where(allowed, -np.inf).first_highest().provided(any_allowed, "mask allows no action")
