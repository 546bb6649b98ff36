"""Finds the level at which the values of a task that never terminates lie."""

from typing import Final

from tdkit.core.arrays import Floats
from tdkit.core.compiler.parts import walk
from tdkit.engine.clock import Clock
from tdkit.engine.rules.base import Moment, Wrapper
from tdkit.engine.rules.bootstrapping import TrueOnline
from tdkit.engine.weights.base import Weights
from tdkit.engine.weights.dense import DenseWeights
from tdkit.engine.weights.sparse import SparseWeights

_SHORTEST = 100  # steps in a stretch
_GROWTH = 0.01
"""A stretch lasts at least this share of the steps so far, and of the weights, which a move passes over."""

_SURE = 3.0  # standard errors by which the mean TD error must differ from 0, for a stretch to end early
_LONGEST = 25  # times the shortest

_CLEAR_LEAD = 0.5
"""Rewards are sparse if one of them outnumbers all the others by this share of a stretch."""

_HOPE = 0.02
"""Where rewards are sparse, what is untried is taken to beat the usual one by this share of their range."""


class Levelling(Wrapper):
    """Now and then moves all values together, by what would have made the latest TD errors sum to 0.

    With no terminations, values lie around (the mean reward) / (1 - γ). TD finds that level slowly, and for
    each weight separately, which meanwhile drowns the differences between actions. Moving them all at once
    changes neither the policy nor the values that TD converges to.

    Where nearly every step pays the same, the agent has to search. There values are kept a little above
    that usual reward's, which draws it to what it has not tried. The first termination shows that 0 is a
    meaningful value after all, so every move is then taken back.
    """

    levelled: Weights
    clock: Clock
    unit: Final[Floats]  # the weights that value everything at 1, as [1 or features, 1]
    gamma: Final[float]
    active: bool = True
    moved: float = 0.0  # in all
    best: float = 0.0  # of all the rewards
    worst: float = 0.0
    shortest: int = _SHORTEST
    steps: int = 0  # this and the rest are of the present stretch
    usual: float = 0.0  # the reward that is in the majority, if one is (Boyer and Moore's vote)
    lead: int = 0
    errors: float = 0.0  # summed
    squares: float = 0.0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.inner.update(now, reward, terminated, after)
        if self.active:
            if self.clock.steps == 0:
                self.best = self.worst = reward
            self.best, self.worst = max(self.best, reward), min(self.worst, reward)
            if self.lead == 0:
                self.usual = reward
            self.lead += 1 if reward == self.usual else -1
            self.steps += 1
            self.errors += error
            self.squares += error * error
            self.active = not terminated
        return error

    def due(self) -> bool:
        if not self.active:
            return self.moved != 0.0
        sure = self.errors * self.errors > _SURE * _SURE * self.squares
        return self.steps >= (self.shortest if sure else _LONGEST * self.shortest)

    def waiting(self) -> bool:
        return self.due() or self.inner.waiting()

    def attend(self) -> None:
        if self.inner.waiting():
            self.inner.attend()
        if self.due():
            self.move_to(self.fitting_level() if self.active else 0.0)
            size = sum(part.w.size for part in self.linear_parts())
            self.shortest = max(_SHORTEST, int(_GROWTH * max(self.clock.steps, size)))
            self.steps, self.lead, self.errors, self.squares = 0, 0, 0.0, 0.0

    def linear_parts(self) -> list[SparseWeights | DenseWeights]:
        """Python only."""
        return [part for _, part in walk(self.levelled) if isinstance(part, SparseWeights | DenseWeights)]

    def fitting_level(self) -> float:
        """The value that an untouched weight should give. Python only."""
        horizon = 1.0 / (1.0 - self.gamma)
        if self.best == self.worst:  # there is no range to go by, but a cost may be hoped to cease
            return max(self.best, 0.0) * horizon
        level = self.moved + self.errors / self.steps * horizon
        if self.lead < _CLEAR_LEAD * self.steps:
            return level
        return max(level, (self.usual + _HOPE * (self.best - self.worst)) * horizon)

    def move_to(self, level: float) -> None:
        """Python only."""
        change = level - self.moved
        if change == 0.0:
            return
        # If the rewards differ less from each other than from 0, all that was learned is their offset.
        afresh = self.moved == 0.0 and abs(level) * (1.0 - self.gamma) > self.best - self.worst
        self.moved = level
        for linear in self.linear_parts():
            linear.write(change * self.unit if afresh else linear.read() + change * self.unit)
        for _, part in walk(self.inner):
            if isinstance(part, TrueOnline):
                part.old_value += change

    def stop(self) -> None:
        """Leave the values where they are, from now on. Python only."""
        self.active, self.moved = False, 0.0

    def consistent(self) -> bool:
        return self.shortest > 0
