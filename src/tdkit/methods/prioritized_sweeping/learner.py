"""Prioritized sweeping with small backups."""

from typing import Final

import numpy as np
from numpy import uint64 as index

from tdkit.core.arrays import Floats, check_fits
from tdkit.core.compiler import Scratch
from tdkit.engine.policies import highest
from tdkit.engine.rules.base import Moment, Rule
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.methods.prioritized_sweeping.model import END, ROOM, Arrivals, Tallies, double_rooms
from tdkit.methods.prioritized_sweeping.queue import PriorityQueue

_NEGLIGIBLE = 1e-12
"""A change below this share of a value is rounding, and is not passed on."""

_SLIGHT = 1e-4
"""Changes below this share of a value can wait: they are passed on at one a step."""

_UNTRIED = 1e100
"""What an action looks worth to the policy until it has been tried."""


class SmallBackups(Rule):
    """Keeps each tried action's value at the mean of r + γ (the value told of where it led)."""

    unrolled = ("offered",)
    arrivals: Arrivals
    tallies: Tallies
    queue: PriorityQueue  # of the arrivals whose values differ from those told
    offered: Scratch
    gamma: Final[float]
    backups: Final[int]

    def values(self, x: int) -> Floats:
        values, tries = self.weights.values(x), self.tallies.tries[index(x)]
        for action in range(len(self.offered)):
            self.offered[action] = values[action] if tries[action] > 0 else _UNTRIED
        return self.offered

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        old = self.weights.value(now.x, now.action)
        arrival, ahead = END, 0.0
        if not terminated:
            ahead = highest(self.weights.values(after.x), after.mask)
            arrival = self.arrivals.find(after.x, after.mask)
            if arrival == 0:
                arrival = self.arrivals.add(after.x, after.mask, ahead)
                self.queue.admit(arrival)
        tries = self.tallies.note(now.x, now.action, arrival, self.arrivals.first_in)
        target = reward + self.gamma * self.arrivals.told[index(arrival)]
        self.change(now.x, now.action, (target - old) / tries)
        self.sweep()
        return reward + self.gamma * ahead - old

    def sweep(self) -> None:
        for _ in range(self.backups):
            if self.queue.size == 0:
                break
            urgency = self.queue.top_urgency()
            arrival = self.queue.pop()
            self.tell(arrival)
            if urgency < _SLIGHT * abs(self.arrivals.told[index(arrival)]):
                break

    def news(self, arrival: int) -> float:
        """How far an arrival's value is from the one told."""
        arrivals, row = self.arrivals, index(arrival)
        value = highest(self.weights.values(arrivals.states[row]), arrivals.masks[row])
        return value - float(arrivals.told[row])

    def tell(self, arrival: int) -> None:
        """Pass the change in an arrival's value back to every action that has led there."""
        tallies, news = self.tallies, self.news(arrival)
        self.arrivals.told[index(arrival)] += news
        row = index(self.arrivals.first_in[index(arrival)])
        while row:
            state, action = tallies.states[row], tallies.actions[row]
            chance = tallies.counts[row] / tallies.tries[index(state), index(action)]
            self.change(state, action, self.gamma * news * chance)
            row = index(tallies.next_in[row])

    def change(self, state: int, action: int, amount: float) -> None:
        """Move an action value, and queue its state if that has news."""
        self.weights.add(state, action, amount)
        arrival = self.arrivals.first_of[index(state)]
        while arrival:
            urgency = abs(self.news(arrival))
            if urgency > _NEGLIGIBLE * abs(self.arrivals.told[index(arrival)]):
                self.queue.urge(arrival, urgency)
            arrival = self.arrivals.siblings[index(arrival)]

    def waiting(self) -> bool:
        return self.arrivals.full() or self.tallies.full()

    def attend(self) -> None:
        if self.arrivals.full():
            double_rooms(self.arrivals, self.queue)
        if self.tallies.full():
            double_rooms(self.tallies)

    def consistent(self) -> bool:
        arrivals, queue = self.arrivals, self.queue
        first_in = arrivals.first_in[: arrivals.count]
        return (
            {len(getattr(queue, name)) for name in queue.growing} == {len(arrivals.states)}
            and queue.orders(arrivals.count)
            and bool(((first_in >= 0) & (first_in < self.tallies.count)).all())
        )


class PrioritizedSweeping(Control):
    """Counts what each action has led to, and keeps its values solved for those counts.

        Q(s, a) += γ ΔV(s') N(s, a, s') / N(s, a),    for every (s, a) that has led to s'

    After each step, the `backups` states whose values have changed most pass the change back (Moore and
    Atkeson 1993, with the small backups of van Seijen and Sutton 2013). It needs far fewer steps than
    Q-learning, and has no step size. It never forgets, so it is for problems that do not change.

    While it learns, an action that has not been tried in a state counts as the best there.

    Its memory is three tables and 48 bytes for each distinct transition. A backup's time follows the number
    of transitions into the state.

    >>> agent = td.PrioritizedSweeping("CliffWalking-v1", seed=0)
    >>> history = agent.learn(steps=1000)
    >>> td.evaluate(agent).mean
    -13.0
    """

    backups: int = shared.backups(8)

    def rule(self, kit: Kit) -> Rule:
        if kit.options["alpha"] != "auto":
            raise ValueError("PrioritizedSweeping counts outcomes, so it takes no alpha")
        kit.require_table("PrioritizedSweeping")
        states = kit.encoder.size
        check_fits(f"A model of {states:,} states", 32 * states * kit.actions, "Use td.QLearning.")
        return SmallBackups(
            weights=kit.weights(),
            arrivals=Arrivals.empty(states, kit.actions),
            tallies=Tallies.empty(states, kit.actions),
            queue=PriorityQueue.empty(ROOM),
            offered=np.zeros(kit.actions),
            gamma=self.gamma,
            backups=self.backups,
        )

    def usual_steps(self) -> int:
        return shared.FEW_STEPS

    def _write(self, weights: Floats) -> None:
        raise ValueError(
            "PrioritizedSweeping's values follow from its counts, so they cannot be set. Use initial_value."
        )

    def _any_behavior(self) -> bool:
        return True
