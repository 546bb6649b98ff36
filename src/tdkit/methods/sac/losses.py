"""The slopes of SAC's losses by its networks' outputs. Values are in the critics' own unit."""

import math

import numpy as np

from tdkit.core.arrays import Array, zeros
from tdkit.core.compiler import Part, Scratch, flat, inline, kernel, outlined
from tdkit.core.random import Random
from tdkit.methods.sac.steering import NARROWEST, WIDEST, bounded
from tdkit.neural.minibatch.replay import Batches, ValueUnit

_LOG_CONSTANT = 0.5 * math.log(2.0 * math.pi) + math.log(4.0)


@inline
def _fill_with_normals(vector: Array, random: Random) -> None:
    """Marsaglia's polar method, which is four times as quick as `random.normal`."""
    for i in range(0, len(vector), 2):
        x = y = square = 0.0
        while not 0.0 < square < 1.0:
            x, y = random.between(-1.0, 1.0), random.between(-1.0, 1.0)
            square = x * x + y * y
        factor = math.sqrt(-2.0 * math.log(square) / square)
        vector[i], vector[min(i + 1, len(vector) - 1)] = factor * x, factor * y


class SoftLosses(Part):
    """Each array has a row for each step of the batch."""

    batches: Batches
    scale: ValueUnit
    pairs: Scratch  # the critics' inputs: a state's, and then an action
    noise: Scratch  # standard normal draws
    deviations: Scratch  # the same, times the policy's spreads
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
            noise=np.zeros((rows, actions)),
            deviations=np.zeros((rows, actions)),
            log_chances=np.zeros(rows),
            goals=np.zeros(rows),
            first_slopes=np.zeros((rows, 1), np.float32),
            second_slopes=np.zeros((rows, 1), np.float32),
            by_first=pairs.copy(),
            by_second=pairs.copy(),
            actor_slopes=np.zeros((rows, 2 * actions), np.float32),
        )

    def _pair_with(self, states: Array) -> None:
        for row in range(len(states)):
            for i in range(states.shape[1]):
                self.pairs[row, i] = states[row, i]

    @kernel
    def pair_logged(self) -> None:
        """Pair the batch's states with the actions that were taken in them."""
        batches, first = self.batches, self.batches.now.shape[1]
        self._pair_with(batches.now)
        for row in range(len(self.pairs)):
            for i in range(self.noise.shape[1]):
                self.pairs[row, first + i] = batches.buffer.actions[batches.rows[row], i]

    @kernel
    @outlined
    def pair_drawn(self, states: Array, outputs: Array) -> float:
        """Pair states with draws from the policy, given the actor's outputs there. Return its entropy."""
        (rows, size), first, total = self.noise.shape, states.shape[1], 0.0
        self._pair_with(states)
        _fill_with_normals(flat(self.noise), self.batches.random)
        for row in range(rows):
            log_chance = 0.0
            for i in range(size):
                noise, log_spread = self.noise[row, i], bounded(outputs[row, size + i])
                self.deviations[row, i] = math.exp(log_spread) * noise
                drawn = outputs[row, i] + self.deviations[row, i]
                # Both tanh and log(1 - tanh²) follow from this, and keep their digits where tanh is near 1.
                tail = math.exp(-2.0 * abs(drawn))
                self.pairs[row, first + i] = math.copysign((1.0 - tail) / (1.0 + tail), drawn)
                squashing = 2.0 * (abs(drawn) + math.log(1.0 + tail))
                log_chance += squashing - 0.5 * noise * noise - log_spread - _LOG_CONSTANT
            self.log_chances[row] = log_chance
            total += log_chance
        return -total / rows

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
        (rows, size), first = self.noise.shape, self.batches.now.shape[1]
        share = 1.0 / rows
        for row in range(rows):
            for i in range(size):
                action = np.float64(self.pairs[row, first + i])
                by_action = self.by_first[row, first + i] + self.by_second[row, first + i]
                by_mean = by_action * (1.0 - action * action) + 2.0 * weight * action
                by_spread = by_mean * self.deviations[row, i] - weight
                free = NARROWEST < outputs[row, size + i] < WIDEST
                self.actor_slopes[row, i] = share * by_mean
                self.actor_slopes[row, size + i] = share * by_spread if free else 0.0
