"""A priority queue whose priorities can change."""

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Floats, Ints
from tdkit.core.compiler import Part


class PriorityQueue(Part):
    """A binary heap of numbers, with the most urgent at place 1. Place 0 means "not queued"."""

    growing = ("heap", "places", "urgencies")
    heap: Ints  # the item at each place
    urgencies: Floats  # of the item at each place
    places: Ints  # of each item
    size: int = 0

    @classmethod
    def empty(cls, room: int) -> "PriorityQueue":
        return cls(heap=np.zeros(room, np.int64), urgencies=np.zeros(room), places=np.zeros(room, np.int64))

    def admit(self, item: int) -> None:
        """Make a new item known. Its row may hold what an earlier run of a sweep left."""
        self.places[index(item)] = 0

    def urge(self, item: int, urgency: float) -> None:
        """Queue the item, or move it up if it is now twice as urgent: finer order is not worth its cost."""
        place = self.places[index(item)]
        if place == 0:
            self.size += 1
            place = self.size
        elif urgency <= 2.0 * self.urgencies[index(place)]:
            return
        while place > 1 and self.urgencies[index(place >> 1)] < urgency:
            self.put(place, self.heap[index(place >> 1)], self.urgencies[index(place >> 1)])
            place >>= 1
        self.put(place, item, urgency)

    def top_urgency(self) -> float:
        return float(self.urgencies[1])

    def pop(self) -> int:
        """Take out the most urgent item."""
        first, last, urgency = self.heap[1], self.heap[index(self.size)], self.urgencies[index(self.size)]
        self.size -= 1
        place = 1
        while 2 * place <= self.size:
            child = 2 * place
            child += (
                self.urgencies[index(child + 1)] > self.urgencies[index(child)]
            )  # at worst, `last` itself
            if not self.urgencies[index(child)] > urgency:
                break
            self.put(place, self.heap[index(child)], self.urgencies[index(child)])
            place = child
        self.put(place, last, urgency)
        self.places[index(first)] = 0
        return int(first)

    def put(self, place: int, item: int, urgency: float) -> None:
        self.heap[index(place)], self.urgencies[index(place)] = item, urgency
        self.places[index(item)] = place

    def orders(self, items: int) -> bool:
        """Is this a sound queue of some of the items from 1 to `items` - 1?"""
        queued = self.heap[1 : self.size + 1]
        return bool(
            0 <= self.size == len(queued) == np.count_nonzero(self.places[:items])
            and ((queued > 0) & (queued < items)).all()
            and (self.places[queued] == np.arange(1, self.size + 1)).all()
        )
