"""What the methods that train networks from a replay buffer share: batches, a scale for values, and a pace.

None of these parts holds a network, so their kernels stay compiled beside a torch module.
"""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Bools, zeros
from tdkit.core.compiler import Part, Scratch, kernel, outlined
from tdkit.core.random import Random
from tdkit.engine.clock import Clock, Timed
from tdkit.engine.replay_buffer import ReplayBuffer
from tdkit.engine.rules.base import Moment
from tdkit.neural.minibatch.inputs import BatchInputs
from tdkit.neural.minibatch.network import BatchNetwork

HEAD_GAIN = 0.1
"""A network starts with outputs near 0, so that its first values are `initial_value`."""
_RANGE = 10.0
"""What a network outputs for the largest return so far. At 1, its hidden layers would learn too slowly."""
_AVERAGED, _REPORTED = 500, 100
"""The updates that are averaged: for the greedy policy, to take out Adam's jitter, and for a diagnostic."""
_WORTH_A_PASS = 1 / 64  # the least share that is worth a pass over all the weights


class Batches(Part):
    """Keeps steps, and draws batches of them, each with its n-step return."""

    buffer: ReplayBuffer
    inputs: BatchInputs
    random: Random
    n: Final[int]
    gamma: Final[float]
    rows: Scratch  # in the buffer, of the steps drawn
    last_rows: Scratch  # of the last steps that their returns count
    returns: Scratch
    discounts: Scratch  # of the value that follows each return
    now: Scratch  # the inputs where the steps began
    later: Scratch  # and where their returns stop

    @classmethod
    def of(
        cls, buffer: ReplayBuffer, inputs: BatchInputs, random: Random, *, size: int, n: int, gamma: float
    ) -> "Batches":
        now = zeros("A batch", size, inputs.encoder.size, dtype=np.float32)
        return cls(
            buffer=buffer,
            inputs=inputs,
            random=random,
            n=n,
            gamma=gamma,
            rows=np.zeros(size, np.int64),
            last_rows=np.zeros(size, np.int64),
            returns=np.zeros(size),
            discounts=np.zeros(size),
            now=now,
            later=now.copy(),
        )

    @kernel
    def keep(self, x: Any, action: Any, reward: float, terminated: bool, next_x: Any, mask: Bools) -> None:
        self.buffer.add(Moment(x, action, mask[:0], 1.0), reward, terminated, Moment(next_x, -1, mask, 1.0))
        self.inputs.notice(x)

    @kernel
    @outlined
    def draw(self) -> None:
        buffer = self.buffer
        for i in range(len(self.rows)):
            self.rows[i] = buffer.draw(self.random)
        for i in range(len(self.rows)):
            window = buffer.window(self.rows[i], self.n, self.gamma)
            self.returns[i], self.discounts[i], self.last_rows[i] = window
        self.inputs.gather(buffer.xs, self.rows, self.now)
        self.inputs.gather(buffer.next_xs, self.last_rows, self.later)


class Lens(Part):
    """Shows a network one state."""

    inputs: BatchInputs
    row: Scratch
    first: Scratch
    table: Scratch

    @classmethod
    def of(cls, inputs: BatchInputs) -> "Lens":
        table = np.zeros((1, inputs.encoder.size), np.float32)
        return cls(inputs, row=inputs.encoder.rows(1), first=np.zeros(1, np.int64), table=table)

    @kernel
    def show(self, x: Any) -> None:
        """Put the inputs for these features in `table`."""
        self.inputs.encoder.keep(x, self.row[0])
        self.inputs.gather(self.row, self.first, self.table)


class ValueUnit(Part):
    """A value is `offset` + `unit` × a network's output, so that the rewards' unit does not matter."""

    gamma: Final[float]
    offset: Final[float]
    unit: float = 1.0
    largest: float = 0.0
    returned: float = 0.0  # the episode's rewards so far, discounted into the past

    def notice(self, reward: float) -> float:
        """Return the factor by which outputs must change, for values to stay as they were."""
        self.returned = self.gamma * self.returned + reward
        size = max(abs(self.returned), abs(self.offset))
        if size <= self.largest:
            return 1.0
        factor = self.largest / size if self.largest > 0.0 else 1.0
        self.largest, self.unit = size, size / _RANGE
        return factor

    def target(self, rewards: float, discount: float, ahead: float) -> float:
        """The output for a value of rewards + discount × the value for the output `ahead`."""
        return (rewards - (1.0 - discount) * self.offset) * (1.0 / self.unit) + discount * ahead

    def consistent(self) -> bool:
        return self.unit > 0.0 and self.largest >= 0.0


class Pacing(Part):
    """When updates are made, and how large they are."""

    clock: Clock
    alpha: Timed
    patience: Final[float]  # the updates after which α has halved
    warmup: Final[int]
    every: Final[int]
    updates: int = 0
    owed: float = 0.0  # the share of the averaged weights that is not yet made up

    def due(self) -> bool:
        """Does an update follow the step that is being learned from?"""
        steps = self.clock.steps + 1
        return steps > self.warmup and steps % self.every == 0

    def next_alpha(self) -> float:
        """Count an update, and return its step size."""
        self.updates += 1
        return self.alpha.now() / (1.0 + self.updates / self.patience)

    def share(self, span: int) -> float:
        """The latest update's weight in a running mean, which at first covers the last tenth of them."""
        return max(1.0 / span, 10.0 / (self.updates + 9.0))

    def report(self, mean: float, latest: float) -> float:
        """A diagnostic's running mean, once it counts the latest update."""
        return mean + self.share(_REPORTED) * (latest - mean)

    def average(self, averaged: BatchNetwork, network: BatchNetwork) -> None:
        self.owed += self.share(_AVERAGED)
        if self.owed >= _WORTH_A_PASS:
            averaged.follow(network, self.owed)
            self.owed = 0.0

    def consistent(self) -> bool:
        return self.updates >= 0
