"""The latest steps, kept so that they can be learned from again (Lin 1992)."""

import math
from typing import Any, Final

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Array, Bools, Floats, check_fits
from tdkit.core.compiler import Part, variants
from tdkit.core.random import Random
from tdkit.engine.rules.base import Moment
from tdkit.features.encoders import Encoder


def _keep_number(action: int, row: Array) -> None:
    row[0] = action


def _keep_vector(action: Array, row: Array) -> None:
    for i in range(len(row)):
        row[i] = action[i]


_keep_action = variants(_keep_number, _keep_vector)


def bytes_a_step(encoder: Encoder, actions: int) -> int:
    """At most this much memory is taken by one row of a buffer."""
    return int(2 * encoder.rows(1).nbytes + 4 * actions + 32)


class ReplayBuffer(Part):
    """A ring with a row for each step, in which the newest replaces the oldest.

    The arrays are blank pages, which take no memory until they are written. Files, copies and snapshots
    hold only the rows that are filled.
    """

    growing = (
        "xs",
        "actions",
        "ratios",
        "rewards",
        "terminated",
        "next_xs",
        "masked",
        "next_masks",
        "goes_on",
    )
    encoder: Final[Encoder]
    added: int  # steps, since the start. It comes before the arrays, which are checked against it on loading.
    xs: Array
    actions: Array  # a column of integers, or float32 vectors
    ratios: Floats
    rewards: Floats
    terminated: Bools
    next_xs: Array
    masked: Bools  # did the next state come with a mask?
    next_masks: Bools
    goes_on: Bools  # does the next row carry on from this one?
    open: bool = False  # may the newest row's episode go on?

    @classmethod
    def empty(cls, encoder: Encoder, capacity: int, actions: int, continuous: bool = False) -> "ReplayBuffer":
        """`actions` is their count or, if they are `continuous`, the length of one."""
        size = capacity * bytes_a_step(encoder, actions)
        check_fits(f"A buffer of {capacity:,} steps", size, "Pass a smaller buffer=.")
        return cls(
            encoder=encoder,
            added=0,
            xs=encoder.rows(capacity),
            actions=np.zeros(
                (capacity, actions if continuous else 1), np.float32 if continuous else np.int64
            ),
            ratios=np.zeros(capacity),
            rewards=np.zeros(capacity),
            terminated=np.zeros(capacity, bool),
            next_xs=encoder.rows(capacity),
            masked=np.zeros(capacity, bool),
            next_masks=np.zeros((capacity, 0 if continuous else actions), bool),
            goes_on=np.zeros(capacity, bool),
        )

    # -- Writing

    def add(self, now: Moment, reward: float, terminated: bool, after: Moment) -> int:
        """Keep a step, and return its row."""
        row = self.added % len(self.rewards)
        self.encoder.keep(now.x, self.xs[row])
        if self.open:
            previous = (row if row > 0 else len(self.rewards)) - 1
            self.goes_on[previous] = self.leads_to(previous, row)
        _keep_action(now.action, self.actions[row])
        self.ratios[row], self.rewards[row], self.terminated[row] = now.ratio, reward, terminated
        if terminated:  # what follows may be anything, even NaN, which a discount of 0 would not cancel
            self.encoder.keep(now.x, self.next_xs[row])
        else:
            self.encoder.keep(after.x, self.next_xs[row])
        self.masked[row] = len(after.mask) > 0 and not terminated
        for action in range(len(after.mask)):
            self.next_masks[row, action] = after.mask[action]
        self.goes_on[row], self.open = False, not terminated
        self.added += 1
        return row

    def leads_to(self, previous: int, row: int) -> bool:
        """Did one step end where the other began? A log's rows need not."""
        ended, began, differences = self.next_xs[previous], self.xs[row], 0
        for i in range(len(began)):
            differences += ended[i] != began[i]
        return differences == 0

    def end_episode(self) -> None:
        self.open = False

    # -- Reading

    def filled(self) -> int:
        return min(self.added, len(self.rewards))

    def draw(self, random: Random) -> int:
        """Any filled row, with equal chances."""
        return random.below(self.filled())

    def now(self, row: int) -> Moment:
        """The state in which a step began, and its discrete action. The mask there is not kept."""
        at = index(row)
        return Moment(self.encoder.recall(self.xs[at]), self.actions[at, 0], self.masked[:0], self.ratios[at])

    def after(self, row: int) -> Moment:
        """The state that a step led to, with no action."""
        return Moment(self.encoder.recall(self.next_xs[index(row)]), -1, self.next_mask(row), 1.0)

    def next_mask(self, row: int) -> Bools:
        mask: Bools = self.next_masks[index(row)]
        return mask[: len(mask) * self.masked[index(row)]]

    def window(self, row: int, n: int, gamma: float) -> tuple[float, float, int]:
        """The return of up to `n` steps from a row, the discount on what follows them, and their last row.

        It stops early where the episode ended, or at the newest step.
        """
        total, discount = self.rewards[index(row)], gamma
        for _ in range(n - 1):
            if not self.goes_on[index(row)]:
                break
            row = row + 1 if row + 1 < len(self.rewards) else 0
            total += discount * self.rewards[index(row)]
            discount *= gamma
        return total, 0.0 if self.terminated[index(row)] else discount, row

    # -- Saving and copying

    def get_saved(self, name: str) -> Any:
        value = getattr(self, name)
        return value[: self.filled()] if name in self.growing else value

    def put_saved(self, name: str, value: Any) -> None:
        if name not in self.growing:
            setattr(self, name, value)
        elif len(value) == self.filled():
            getattr(self, name)[: len(value)] = value
        else:
            raise ValueError(f"The saved buffer has {len(value):,} rows of {name}, not {self.filled():,}")

    def consistent(self) -> bool:
        rows = slice(self.filled())
        actions, choices = self.actions[rows], self.next_masks.shape[1]
        low, high = (0, choices - 1) if choices else (-math.inf, math.inf)
        return bool(
            self.encoder.holds(self.xs[rows])
            and self.encoder.holds(self.next_xs[rows])
            and ((actions >= low) & (actions <= high)).all()
            and self.next_masks[rows][self.masked[rows]].any(axis=1).all()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        choices = self.next_masks.shape[1]
        sizes = len(self.rewards), choices or self.actions.shape[1], choices == 0
        state = {field.name: self.get_saved(field.name) for field in self._fields if field.saved}
        return type(self).empty, (self.encoder, *sizes), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            self.put_saved(name, value)
