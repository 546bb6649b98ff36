"""The steps of an episode, kept for the rules that learn from later returns."""

from typing import Final

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import Part
from tdkit.engine.rules.base import Moment
from tdkit.engine.rules.bootstrapping import Bootstrapping
from tdkit.features.encoders import Encoder


class Memory(Part):
    """The episode's steps from `first` up to `end`, in a ring whose size is a power of two."""

    growing = ("xs", "actions", "rewards", "ratios", "discounts", "next_masks")
    encoder: Final[Encoder]
    action_count: Final[int]
    xs: Array
    actions: Ints
    rewards: Floats
    ratios: Floats
    discounts: Floats
    next_masks: Bools  # of no width unless the rule looks back at them
    first: int = 0
    end: int = 0

    @classmethod
    def empty(cls, encoder: Encoder, actions: int, masks: bool = False, size: int = 16) -> "Memory":
        return cls(
            encoder=encoder,
            action_count=actions,
            xs=encoder.rows(size),
            actions=np.zeros(size, np.int64),
            rewards=np.zeros(size),
            ratios=np.zeros(size),
            discounts=np.zeros(size),
            next_masks=np.ones((size, actions if masks else 0), bool),
        )

    def slot(self, step: int) -> np.uint64:
        return index(step & (len(self.rewards) - 1))

    def push(self, now: Moment, reward: float, after: Moment) -> None:
        slot = self.slot(self.end)
        self.encoder.keep(now.x, self.xs[slot])
        self.actions[slot], self.rewards[slot], self.ratios[slot] = now.action, reward, now.ratio
        for action in range(self.next_masks.shape[1]):
            self.next_masks[slot, action] = len(after.mask) == 0 or after.mask[action]
        self.end += 1

    def moment(self, step: int) -> Moment:
        slot = self.slot(step)
        x, mask = self.encoder.recall(self.xs[slot]), self.next_masks[self.slot(step - 1)]
        return Moment(x, self.actions[slot], mask, self.ratios[slot])

    def full(self) -> bool:
        return self.end - self.first >= len(self.rewards)

    def grow(self) -> None:
        """Doubling by repetition keeps every step in its slot."""
        size = 2 * len(self.rewards)
        zeros("The episode's memory", 2 * size, self.xs.shape[1])  # refuses before anything has changed
        for name in self.growing:
            setattr(self, name, np.concatenate([getattr(self, name)] * 2))

    def consistent(self) -> bool:
        size = len(self.rewards)
        return (
            {len(getattr(self, name)) for name in self.growing} == {1 << (size - 1).bit_length()}
            and 0 <= self.first <= self.end <= self.first + size
            and self.encoder.holds(self.xs)
            and bool(((self.actions >= 0) & (self.actions < self.action_count)).all())
        )


class Remembering(Bootstrapping):
    """Base of the rules that keep steps in a `Memory`, which Python grows when it is full."""

    memory: Memory

    def spans_steps(self) -> bool:
        return True

    def waiting(self) -> bool:
        return self.memory.full()

    def attend(self) -> None:
        self.memory.grow()

    def move_toward(self, moment: Moment, target: float, ratio: float) -> float:
        column = self.target.column(moment)
        error = target - self.weights.value(moment.x, column)
        self.step_size.credit(self.weights, moment.x, column, 0.0, ratio, error)
        return error
