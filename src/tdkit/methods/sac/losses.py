"""The slopes of SAC's losses by its networks' outputs. Values are in the critics' own unit."""

from typing import Final

import numpy as np

from tdkit.core.arrays import Array, zeros
from tdkit.core.compiler import Part, Scratch, kernel, outlined
from tdkit.methods.sac.draws import Draws
from tdkit.methods.sac.steering import NARROWEST, WIDEST
from tdkit.neural.minibatch.replay import Batches, ValueUnit


class SoftLosses(Part):
    """Each array has a row for each step of the batch."""

    batches: Batches
    scale: ValueUnit
    draws: Final[Draws]
    pairs: Scratch  # the critics' inputs: a state's, and then an action
    log_chances: Scratch  # of the actions drawn
    goals: Scratch  # for the critics
    first_slopes: Scratch  # by the first critic's output
    second_slopes: Scratch
    by_first: Scratch  # the slopes by `pairs`, through the first critic
    by_second: Scratch
    actor_slopes: Scratch

    @classmethod
    def of(cls, batches: Batches, scale: ValueUnit, actions: int) -> "SoftLosses":
        rows, inputs = batches.now.shape
        pairs = zeros("A batch", rows, inputs + actions, dtype=np.float32)
        return cls(
            batches=batches,
            scale=scale,
            pairs=pairs,
            draws=Draws.sized(actions, rows),
            log_chances=np.zeros(rows),
            goals=np.zeros(rows),
            first_slopes=np.zeros((rows, 1), np.float32),
            second_slopes=np.zeros((rows, 1), np.float32),
            by_first=pairs.copy(),
            by_second=pairs.copy(),
            actor_slopes=np.zeros((rows, 2 * actions), np.float32),
        )

    def _pair_with(self, states: Array) -> None:
        for i in range(states.shape[1]):
            for row in range(len(states)):
                self.pairs[row, i] = states[row, i]

    @kernel
    def pair_logged(self) -> None:
        """Pair the batch's states with the actions that were taken in them."""
        batches, first = self.batches, self.batches.now.shape[1]
        self._pair_with(batches.now)
        for i in range(batches.buffer.actions.shape[1]):
            for row in range(len(self.pairs)):
                self.pairs[row, first + i] = batches.buffer.actions[batches.rows[row], i]

    @kernel
    @outlined
    def pair_drawn(self, states: Array, outputs: Array) -> float:
        """Pair states with draws from the policy, given the actor's outputs there. Return its entropy."""
        draws, first, total = self.draws, states.shape[1], 0.0
        self._pair_with(states)
        draws.draw(outputs, self.batches.random)
        self.log_chances.fill(0.0)
        for i in range(len(draws.actions)):
            for row in range(len(states)):
                self.pairs[row, first + i] = draws.actions[i, row]
                self.log_chances[row] += draws.log_chances[i, row]
                total += draws.log_chances[i, row]
        return -float(total) / len(states)

    @kernel
    def set_goals(self, first: Array, second: Array, weight: float) -> None:
        """From the target critics' values of the next pairs, and the entropy's weight."""
        for row in range(len(self.goals)):
            ahead = min(first[row, 0], second[row, 0]) - weight * self.log_chances[row]
            self.goals[row] = self.scale.target(self.batches.returns[row], self.batches.discounts[row], ahead)

    @kernel
    def differentiate_critic(self, values: Array, slopes: Array) -> float:
        """Write the slopes of half the mean squared error, and return that mean, in the rewards' unit."""
        share, total = 1.0 / len(values), 0.0
        for row in range(len(values)):
            error = values[row, 0] - self.goals[row]
            slopes[row, 0] = share * error
            total += error * error
        return share * total * self.scale.unit**2

    @kernel
    def favour_lower(self, first: Array, second: Array) -> None:
        """The slopes of -min(Q₁, Q₂)."""
        for row in range(len(first)):
            lower = first[row, 0] <= second[row, 0]
            self.first_slopes[row, 0], self.second_slopes[row, 0] = -1.0 * lower, lower - 1.0

    @kernel
    def differentiate_actor(self, outputs: Array, weight: float) -> None:
        """The slopes of the mean of weight × log π - min(Q₁, Q₂), with the noise held still."""
        size, first, share = len(self.draws.actions), self.batches.now.shape[1], 1.0 / len(outputs)
        for i in range(size):
            for row in range(len(outputs)):
                action = np.float64(self.pairs[row, first + i])
                by_action = self.by_first[row, first + i] + self.by_second[row, first + i]
                by_mean = by_action * (1.0 - action * action) + 2.0 * weight * action
                by_spread = by_mean * self.draws.deviations[i, row] - weight
                free = NARROWEST < outputs[row, size + i] < WIDEST
                self.actor_slopes[row, i] = share * by_mean
                self.actor_slopes[row, size + i] = share * by_spread if free else 0.0
