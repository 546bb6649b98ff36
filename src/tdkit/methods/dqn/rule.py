"""DQN's update, which is the same for every kind of network."""

import math
from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.core.compiler import Part, Scratch, kernel, outlined
from tdkit.engine.policies import greedy, highest
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.weights.base import Weights
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import Batches, Lens, Pacing, ValueUnit


class NetworkValues(Weights):
    """A batch network's action values, for one state at a time."""

    network: Final[BatchNetwork]
    lens: Lens
    scale: ValueUnit
    outputs: Scratch

    @outlined
    def values(self, x: Any) -> Floats:
        self.lens.show(x)
        outputs, offset, unit = self.network.predict(self.lens.table), self.scale.offset, self.scale.unit
        for action in range(len(self.outputs)):
            self.outputs[action] = offset + unit * np.float64(outputs[0, action])
        return self.outputs

    def value(self, x: Any, column: int) -> float:
        return float(self.values(x)[column])

    def read(self) -> Floats:
        arrays = self.network.state()["weights"]
        return np.concatenate([array.reshape(-1, 1) for array in arrays], dtype=float)

    def write(self, weights: Any) -> None:
        state = self.network.state()
        ends = np.cumsum([array.size for array in state["weights"]])
        for array, piece in zip(state["weights"], np.split(np.ravel(weights), ends[:-1]), strict=True):
            array[...] = piece.reshape(array.shape)
        self.network.resume(state)


class SquaredErrors(Part):
    """The loss over a batch: half the mean of (Q(s, a) - G - γⁿ Q_target(s', a'))², in the network's unit."""

    batches: Batches
    scale: ValueUnit
    next_actions: Scratch
    slopes: Scratch

    @kernel
    def choose(self, values: Array) -> None:
        """Make each a' the best allowed action by these values of s'."""
        batches = self.batches
        for i in range(len(values)):
            self.next_actions[i] = greedy(values[i], batches.buffer.next_mask(batches.last_rows[i]), 0.0)

    @kernel
    def differentiate(self, values: Array, target_values: Array) -> float:
        """Put the loss's derivatives by `values` in `slopes`, and return the mean squared error."""
        batches, slopes, share, total = self.batches, self.slopes, 1.0 / len(values), 0.0
        slopes.fill(0.0)
        for i in range(len(values)):
            action, ahead = batches.buffer.actions[batches.rows[i], 0], target_values[i, self.next_actions[i]]
            error = values[i, action] - self.scale.target(batches.returns[i], batches.discounts[i], ahead)
            slopes[i, action] = share * error
            total += error * error
        return share * total * self.scale.unit**2


class DeepQ(Rule):
    """`weights` are those of the network that learns, and that acts while it does."""

    weights: NetworkValues
    averaged: NetworkValues
    target: Final[BatchNetwork]
    errors: SquaredErrors
    pacing: Pacing
    double: Final[bool]
    target_every: Final[int]
    loss: float = 0.0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        batches, pacing = self.errors.batches, self.pacing
        ahead = 0.0 if terminated else highest(self.weights.values(after.x), after.mask)
        values = self.weights.values(now.x)
        error = reward + batches.gamma * ahead - values[now.action]
        if values[now.action] < highest(values, now.mask):
            batches.buffer.end_episode()  # or n-step returns would count the cost of exploring
        batches.keep(now.x, now.action, reward, terminated, after.x, after.mask)
        self.follow_unit(self.errors.scale.notice(reward))
        if pacing.due() and not math.isfinite(self.train()):
            return math.nan
        if (pacing.clock.steps + 1) % self.target_every == 0:
            self.target.follow(self.weights.network, 1.0)
        return float(error)

    @outlined
    def train(self) -> float:
        """One gradient step. Return the batch's mean squared error."""
        online, errors, batches = self.weights.network, self.errors, self.errors.batches
        batches.draw()
        target_values = self.target.predict(batches.later)
        errors.choose(online.predict(batches.later) if self.double else target_values)
        loss: float = errors.differentiate(online.forward(batches.now), target_values)
        if math.isfinite(loss):
            online.backward(errors.slopes)
            online.step(self.pacing.next_alpha(), 1.0)
            self.pacing.average(self.averaged.network, online)
            self.loss = self.pacing.report(self.loss, loss)
        return loss

    def follow_unit(self, factor: float) -> None:
        """Keep what has been learned. Until something is, the first weights suit any unit."""
        if factor != 1.0 and self.pacing.updates > 0:
            self.weights.network.rescale(factor, 0.0)
            self.averaged.network.rescale(factor, 0.0)
            self.target.rescale(factor, 0.0)

    def finish(self, terminated: bool, last: Moment) -> float:
        self.errors.batches.buffer.end_episode()
        self.errors.scale.returned = 0.0
        return 0.0
