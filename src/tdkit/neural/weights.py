"""A network behind the interface that rules are written against."""

import math
from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Floats
from tdkit.core.compiler import Part, Scratch, kernel, outlined
from tdkit.engine.clock import Clock
from tdkit.engine.weights.base import Traced, Weights
from tdkit.neural.inputs import Inputs
from tdkit.neural.network import Network

_BLOCK_ROWS, _BLOCK_INPUTS = 512, 2**20
"""The most that a network is given at once, so that its layers' units stay in the cache."""
_RANGE = 10.0
"""What a network outputs for the largest return so far. At 1, its hidden layers would learn too slowly."""


@kernel
def _same(first: Floats, second: Floats) -> bool:
    differences = 0
    for i in range(len(first)):
        differences += first[i] != second[i]
    return differences == 0


class Scales(Part):
    """Online normalisation: of the inputs, and of the unit in which a network counts reward."""

    inputs: Inputs
    clock: Clock
    gamma: Final[float]
    tracking: Final[bool]
    steps: int = 0
    returned: float = 0.0  # the episode's rewards so far, discounted into the past
    largest: float = 0.0

    def notice(self, x: Any, reward: float, ended: bool) -> None:
        # Taking up the statistics midway would change every prediction that has been learned.
        if self.tracking and self.steps == self.clock.steps:
            self.steps += 1
            self.inputs.notice(x)
            self.returned = self.gamma * self.returned + reward
            self.largest = max(self.largest, abs(self.returned))
            if ended:
                self.returned = 0.0

    def unit(self) -> float:
        return self.largest / _RANGE if self.largest > 0.0 else 1.0


class NetworkWeights(Traced, Weights):
    """A prediction is `offset` + unit × the network's output. The trace is `fade` times the network's."""

    network: Network
    scales: Scales
    offset: Final[float]
    counts_reward: Final[bool]  # an actor's preferences have no unit
    fed: Scratch  # the inputs of the network's latest pass; the first is NaN if that is out of date
    inputs: Scratch
    outputs: Scratch
    marks: Scratch
    fade: float = 0.0

    @classmethod
    def of(
        cls, network: Network, scales: Scales, columns: int, *, offset: float, counts_reward: bool
    ) -> "NetworkWeights":
        size = scales.inputs.encoder.size
        return cls(
            network=network,
            scales=scales,
            offset=offset,
            counts_reward=counts_reward,
            fed=np.full(size, np.nan),
            inputs=np.zeros(size),
            outputs=np.zeros(columns),
            marks=np.zeros(columns),
        )

    def unit(self) -> float:
        return self.scales.unit() if self.counts_reward else 1.0

    def observe(self, x: Any, reward: float, ended: bool) -> None:
        self.fed[0] = math.nan
        self.scales.notice(x, reward, ended)

    @outlined
    def values(self, x: Any) -> Floats:
        self.scales.inputs.fill(x, self.fed)
        outputs, unit = self.network.forward(self.fed), self.unit()
        for column in range(len(self.outputs)):
            self.outputs[column] = self.offset + unit * outputs[column]
        return self.outputs

    def values_at_once(self, observations: Array) -> Floats | None:
        inputs, network = self.scales.inputs, self.network
        if inputs.encoder.sparse and network.is_compilable():  # row by row, it skips the inputs that are 0
            return None
        outputs = np.empty((len(observations), len(self.outputs)))
        rows = max(1, min(_BLOCK_ROWS, _BLOCK_INPUTS // inputs.encoder.size))
        for start in range(0, len(outputs), rows):
            table = inputs.table(inputs.kept(observations[start : start + rows]))
            outputs[start : start + rows] = network.predict(table)
        return self.offset + self.unit() * outputs

    def value(self, x: Any, column: int) -> float:
        return float(self.values(x)[column])

    @outlined
    def differentiate(self, x: Any, marks: Floats) -> None:
        """Rules ask for a value and then for its gradient, so the forward pass is nearly always at hand."""
        inputs, fed = self.inputs, self.fed
        self.scales.inputs.fill(x, inputs)
        if not _same(inputs, fed):
            self.network.forward(inputs)
        self.network.backward(marks)
        fed[0] = math.nan

    def only(self, column: int) -> Floats:
        self.marks[:] = 0.0
        self.marks[column] = 1.0
        return self.marks

    def add(self, x: Any, column: int, amount: float) -> None:
        self.differentiate(x, self.only(column))
        self.network.move(False, amount * self.unit())

    def decay(self, factor: float) -> None:
        self.fade *= factor

    def mark(self, x: Any, column: int, amount: float) -> None:
        self.differentiate(x, self.only(column))
        self.network.mark(self.fade, amount)
        self.fade = 1.0

    def mark_all(self, x: Any, amounts: Floats) -> None:
        self.differentiate(x, amounts)
        self.network.mark(self.fade, 1.0)
        self.fade = 1.0

    def apply(self, amount: float) -> None:
        self.network.move(True, amount * self.fade * self.unit())
        self.fed[0] = math.nan

    def trace_at(self, x: Any, column: int) -> float:
        self.differentiate(x, self.only(column))
        return self.fade * self.unit() ** 2 * self.network.along()

    def forget(self) -> None:
        self.fade = 0.0

    def commit(self, share: float) -> None:
        self.network.commit(share)
        self.fed[0] = math.nan

    def read(self) -> Floats:
        return self.network.read()[:, None]

    def write(self, weights: Any) -> None:
        self.network.write(np.ravel(weights))
        self.fed[0] = math.nan
