"""Who can reach an ending: the graph searches that γ = 1 needs. Pairs are [states, actions] flags."""

import numpy as np

from tdkit.core.arrays import Array, Bools, Ints
from tdkit.core.compiler import kernel
from tdkit.envs.model import Model, compiled_if_large
from tdkit.planning.chain import Chain
from tdkit.planning.value_iteration import BLOCK


class TransitionGraph:
    """A model's transitions, indexed by where they lead."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.may_end: Bools = model.per_pair(np.logical_or, model.ends)
        going = ~model.ends
        targets, pairs = model.targets[going], model.pairs[going]
        offsets = np.concatenate([[0], np.bincount(targets, minlength=model.states).cumsum()])
        places, arrivals = offsets.copy(), np.empty(len(pairs), np.int64)
        for first in range(0, len(pairs), BLOCK):
            block = slice(first, first + BLOCK)
            compiled_if_large(_sort_by_target, len(model.ends))(
                targets[block], pairs[block], places, arrivals
            )
        self._arrivals = offsets, arrivals
        self._queue = np.empty(model.states, np.int64)

    def sustainable(self, pairs: Bools) -> Bools:
        """Those of `pairs` after which, whatever happens, the episode can go on using only `pairs`."""
        kept = pairs.copy()
        compiled_if_large(_prune, len(self.model.ends))(*self._arrivals, kept, kept.sum(axis=1), self._queue)
        return kept

    def distances(self, pairs: Bools, stops: Bools) -> Ints:
        """The fewest steps, by luck, from each state to an ending or to `stops`; -1 if there is no way."""
        steps = np.where(stops | (pairs & self.may_end).any(axis=1), 1, -1)
        compiled_if_large(_search, len(self.model.ends))(*self._arrivals, pairs, steps, self._queue)
        return steps

    def safe(self, pairs: Bools, stops: Bools) -> tuple[Bools, Ints]:
        """Those of `pairs` after which an ending or a stop is still certain, and the distances by them."""
        while True:
            steps = self.distances(pairs, stops)
            if not pairs[steps < 0].any():
                return pairs, steps
            pairs = self.sustainable(pairs & (steps > 0)[:, None])

    def ending_policy(self, pairs: Bools, steps: Ints) -> Ints:
        """A policy that is sure to end: of the actions that may get closer, the one that gets closest."""
        model = self.model
        after = np.where(model.ends, 0, steps[model.targets])
        closer = pairs & (model.per_pair(np.minimum, after) < steps[:, None])
        expected = np.where(closer, model.per_pair(np.add, model.probabilities * after), np.inf)
        return np.where(steps > 0, expected.argmin(axis=1), -1)

    def repeatable(self, pairs: Bools) -> Bools:
        """Those of `pairs` that can be taken again and again for ever."""
        model, pairs = self.model, pairs & ~self.may_end
        while True:
            labels = Chain.of(model, pairs.astype(float)).classes()
            leaving = labels[model.targets] != labels[model.pairs // model.actions]
            kept = self.sustainable(pairs & ~model.per_pair(np.logical_or, leaving))
            if np.array_equal(kept, pairs):
                return kept
            pairs = kept


@kernel
def _sort_by_target(targets: Array, pairs: Ints, places: Ints, arrivals: Ints) -> None:
    """The second pass of a counting sort."""
    for i in range(len(pairs)):
        arrivals[places[targets[i]]] = pairs[i]
        places[targets[i]] += 1


@kernel
def _prune(offsets: Ints, arrivals: Ints, pairs: Bools, counts: Ints, queue: Ints) -> None:
    """Remove every pair that may lead to a state with no pair left."""
    head = tail = 0
    for state in range(len(counts)):
        if counts[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail:
        for i in range(offsets[queue[head]], offsets[queue[head] + 1]):
            state, action = divmod(arrivals[i], pairs.shape[1])
            if pairs[state, action]:
                pairs[state, action] = False
                counts[state] -= 1
                if counts[state] == 0:
                    queue[tail] = state
                    tail += 1
        head += 1


@kernel
def _search(offsets: Ints, arrivals: Ints, pairs: Bools, steps: Ints, queue: Ints) -> None:
    """A breadth-first search backwards, which fills in `steps` from the states that have theirs."""
    head = tail = 0
    for state in range(len(steps)):
        if steps[state] > 0:
            queue[tail] = state
            tail += 1
    while head < tail < len(steps):
        for i in range(offsets[queue[head]], offsets[queue[head] + 1]):
            state, action = divmod(arrivals[i], pairs.shape[1])
            if pairs[state, action] and steps[state] < 0:
                steps[state] = steps[queue[head]] + 1
                queue[tail] = state
                tail += 1
        head += 1
