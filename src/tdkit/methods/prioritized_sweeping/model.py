"""What has followed what, and how often. Its memory follows the transitions that were seen.

Both tables below are linked lists in arrays. A row links to an earlier one, and row 0 ends every list.
"""

from typing import Any

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Bools, Floats, Ints, check_fits
from tdkit.core.compiler import Part

END = 0
"""The arrival that stands for a termination."""

ROOM = 256
"""Rows at first."""


class Arrivals(Part):
    """The states that steps have led to. One that comes with several masks has a row for each."""

    unrolled = ("masks",)
    growing = ("states", "masks", "told", "siblings", "first_in")
    first_of: Ints  # by state
    states: Ints
    masks: Bools
    told: Floats  # the value that its predecessors' action values were computed from
    siblings: Ints  # the next row of the same state
    first_in: Ints  # the first of the transitions that lead here
    count: int = 1

    @classmethod
    def empty(cls, states: int, actions: int) -> "Arrivals":
        return cls(
            first_of=np.zeros(states, np.int64),
            states=np.zeros(ROOM, np.int64),
            masks=np.ones((ROOM, actions), bool),
            told=np.zeros(ROOM),
            siblings=np.zeros(ROOM, np.int64),
            first_in=np.zeros(ROOM, np.int64),
        )

    def full(self) -> bool:
        return self.count == len(self.states)

    def find(self, state: int, mask: Bools) -> int:
        """The row of this state with this mask, or 0."""
        row = self.first_of[index(state)]
        while row and not self.has_mask(row, mask):
            row = self.siblings[index(row)]
        return int(row)

    def has_mask(self, row: int, mask: Bools) -> bool:
        differences = 0
        for action in range(self.masks.shape[1]):
            differences += self.masks[index(row), action] != (len(mask) == 0 or mask[action])
        return differences == 0

    def add(self, state: int, mask: Bools, value: float) -> int:
        row = self.count
        self.states[row], self.told[row], self.first_in[row] = state, value, 0
        for action in range(self.masks.shape[1]):
            self.masks[row, action] = len(mask) == 0 or mask[action]
        self.siblings[row] = self.first_of[state]
        self.first_of[state] = row
        self.count += 1
        return row

    def consistent(self) -> bool:
        return (
            _has_rows(self, self.count)
            and _below(self.first_of, self.count)
            and _below(self.states[: self.count], len(self.first_of))
            and _links_back(self.siblings[: self.count])
        )


class Tallies(Part):
    """A row for each distinct transition, listed both under where it began and under where it led."""

    growing = ("states", "actions", "arrivals", "counts", "next_out", "next_in")
    tries: Floats  # [states, actions]
    first_out: Ints  # [states, actions]
    states: Ints
    actions: Ints
    arrivals: Ints
    counts: Floats
    next_out: Ints  # of the same state and action
    next_in: Ints  # of the same arrival
    count: int = 1

    @classmethod
    def empty(cls, states: int, actions: int) -> "Tallies":
        return cls(
            tries=np.zeros((states, actions)),
            first_out=np.zeros((states, actions), np.int64),
            states=np.zeros(ROOM, np.int64),
            actions=np.zeros(ROOM, np.int64),
            arrivals=np.zeros(ROOM, np.int64),
            counts=np.zeros(ROOM),
            next_out=np.zeros(ROOM, np.int64),
            next_in=np.zeros(ROOM, np.int64),
        )

    def full(self) -> bool:
        return self.count == len(self.states)

    def note(self, state: int, action: int, arrival: int, first_in: Ints) -> float:
        """Count a transition, and return how often its action has now been tried in its state."""
        pair = index(state), index(action)
        row = self.first_out[pair]
        while row and self.arrivals[index(row)] != arrival:
            row = self.next_out[index(row)]
        if row == 0:
            row = self.count
            self.states[row], self.actions[row], self.arrivals[row] = state, action, arrival
            self.next_out[row], self.next_in[row] = self.first_out[pair], first_in[arrival]
            self.first_out[pair] = first_in[arrival] = row
            self.counts[row] = 0.0
            self.count += 1
        self.counts[index(row)] += 1.0
        self.tries[pair] += 1.0
        return float(self.tries[pair])

    def consistent(self) -> bool:
        rows = slice(self.count)
        return (
            _has_rows(self, self.count)
            and _below(self.first_out, self.count)
            and _below(self.states[rows], self.tries.shape[0])
            and _below(self.actions[rows], self.tries.shape[1])
            and _links_back(self.next_out[rows])
            and _links_back(self.next_in[rows])
        )


def double_rooms(*parts: Any) -> None:
    """Give the parts twice the rows, or refuse before any has changed."""
    arrays = [(part, name, getattr(part, name)) for part in parts for name in part.growing]
    size = 3 * sum(array.nbytes for _, _, array in arrays)
    check_fits("The model of the transitions seen", size, "Use fewer states, or td.QLearning.")
    for part, name, array in arrays:
        setattr(part, name, np.concatenate([array, array]))


def _has_rows(part: Part, count: int) -> bool:
    lengths = {len(getattr(part, name)) for name in part.growing}
    return len(lengths) == 1 and 1 <= count <= lengths.pop()


def _below(numbers: Ints, limit: Any) -> bool:
    return bool(((numbers >= 0) & (numbers < limit)).all())


def _links_back(links: Ints) -> bool:
    """Then no list can be a loop."""
    return _below(links[1:], np.arange(1, len(links)))
