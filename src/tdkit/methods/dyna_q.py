"""Dyna-Q."""

from typing import Final

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Bools, Floats, Ints, check_fits
from tdkit.core.compiler import Part
from tdkit.core.random import Random
from tdkit.engine.agent import OVER
from tdkit.engine.rules.base import Moment, Rule, Wrapper
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled
from tdkit.methods.q_learning import Best

__all__ = ["DynaQ"]


class LastOutcomes(Part):
    """What each action gave when it was last taken in each state."""

    unrolled = ("masks",)
    rewards: Floats  # [states, actions], as are the next three
    next_states: Ints
    terminated: Bools
    tried: Bools
    masks: Bools  # what each state allowed when it was last reached
    taken: Ints  # each state's row lists the actions that were tried there
    taken_counts: Ints
    seen: Ints  # lists the states in which an action was tried
    seen_count: int = 0

    @classmethod
    def empty(cls, states: int, actions: int) -> "LastOutcomes":
        shape = states, actions
        return cls(
            rewards=np.zeros(shape),
            next_states=np.zeros(shape, np.int64),
            terminated=np.zeros(shape, bool),
            tried=np.zeros(shape, bool),
            masks=np.ones(shape, bool),
            taken=np.zeros(shape, np.int64),
            taken_counts=np.zeros(states, np.int64),
            seen=np.zeros(states, np.int64),
        )

    def note(self, now: Moment, reward: float, terminated: bool, after: Moment) -> None:
        state, action = now.x, now.action
        if self.taken_counts[state] == 0:
            self.seen[self.seen_count] = state
            self.seen_count += 1
        if not self.tried[state, action]:
            self.tried[state, action] = True
            self.taken[state, self.taken_counts[state]] = action
            self.taken_counts[state] += 1
        self.rewards[state, action], self.terminated[state, action] = reward, terminated
        if not terminated:
            self.next_states[state, action] = after.x
            for other in range(self.masks.shape[1]):
                self.masks[after.x, other] = len(after.mask) == 0 or after.mask[other]

    def draw(self, random: Random) -> tuple[Moment, float, bool, Moment]:
        """A state that was seen, an action that was taken there, and what came of it."""
        state = self.seen[index(random.below(self.seen_count))]
        action = self.taken[index(state), index(random.below(self.taken_counts[index(state)]))]
        pair = index(state), index(action)
        later = self.next_states[pair]
        now = Moment(state, action, self.masks[index(state)], 1.0)
        after = Moment(later, OVER, self.masks[index(later)], 1.0)
        return now, self.rewards[pair], self.terminated[pair], after

    def consistent(self) -> bool:
        states, actions = self.tried.shape
        return bool(
            ((self.next_states >= 0) & (self.next_states < states)).all()
            and ((self.taken >= 0) & (self.taken < actions)).all()
            and np.array_equal(self.taken_counts, self.tried.sum(axis=1))
            and self.seen_count == np.count_nonzero(self.taken_counts)
            and np.array_equal(np.sort(self.seen[: self.seen_count]), np.flatnonzero(self.taken_counts))
        )


class Dyna(Wrapper):
    """Gives another rule each real step, and then some from the model."""

    model: LastOutcomes
    chance: Random
    backups: Final[int]

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.inner.update(now, reward, terminated, after)
        self.model.note(now, reward, terminated, after)
        for _ in range(self.backups):
            began, paid, ended, led_to = self.model.draw(self.chance)
            error += 0.0 * self.inner.update(began, paid, ended, led_to)  # lets a NaN through
        return error


class DynaQ(Levelled, Control):
    """Q-learning that also learns from `backups` remembered steps after each real one (Sutton 1990).

    As in Sutton and Barto 2018, section 8.2, its model keeps only the last outcome of each state and action.
    So it follows a problem that changes, but is misled where outcomes are random: `PrioritizedSweeping` is
    right there.

    >>> agent = td.DynaQ("tdkit/DynaMaze-v0", gamma=0.95, backups=50, seed=0)
    >>> history = agent.learn(episodes=10)
    >>> int(td.evaluate(agent).lengths[0]) <= 16
    True
    """

    backups: int = shared.backups(5)

    def rule(self, kit: Kit) -> Rule:
        kit.require_table("DynaQ")
        states = kit.encoder.size
        check_fits(f"A model of {states:,} states", 48 * states * kit.actions, "Use td.QLearning.")
        inner = kit.bootstrapping(Best())
        dyna = Dyna(
            weights=inner.weights,
            inner=inner,
            model=LastOutcomes.empty(states, kit.actions),
            chance=kit.chance,
            backups=self.backups,
        )
        return self._levelled(kit, dyna)

    def usual_steps(self) -> int:
        return shared.FEW_STEPS

    def _any_behavior(self) -> bool:
        return True
