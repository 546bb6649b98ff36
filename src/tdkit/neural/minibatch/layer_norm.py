"""A perceptron whose hidden layers normalise their sums (Ba et al. 2016), with no gain or bias after that."""

from typing import Final

import numpy as np

from tdkit.core.arrays import Array, Ints
from tdkit.core.compiler import Scratch, outlined
from tdkit.core.compiler.blocks import LANES, load, root, row_sums, store, window, zero
from tdkit.neural.minibatch.perceptron import BatchPerceptron, rounded_up
from tdkit.neural.minibatch.products import NARROW, NARROW_ROW, TALL, multiply, unchanged

EPSILON = 1e-5


class NormalisedPerceptron(BatchPerceptron):
    """It works on whole blocks of rows. Those beyond the batch hold leftovers, which nothing else reads."""

    real: Final[Array]  # [level, unit]: 1, or 0 for padding
    scores: Scratch  # the normalised sums, laid out as the units are
    factors: Scratch  # [level, row, LANES]: one over the sums' standard deviation

    @classmethod
    def _own_fields(cls, units: Array, sizes: Ints, widths: Ints, rows: int) -> dict[str, Array]:
        return {
            "real": (np.arange(widths.max()) < sizes[:, None]).astype(np.float32),
            "scores": units,
            "factors": np.zeros((len(sizes), rounded_up(rows, TALL), LANES), np.float32),
        }

    def draw(self, random: np.random.Generator, gain: float, head_gain: float) -> None:
        """Hidden layers start as torch's do. With no biases, one would see only its input's direction."""
        super().draw(random, gain, head_gain)
        *hidden, _, _ = self._split(self.parameters.weights)
        for weights, biases in zip(hidden[::2], hidden[1::2], strict=True):
            bound = len(weights) ** -0.5
            weights[:], biases[:] = (random.uniform(-bound, bound, part.shape) for part in (weights, biases))

    def _activate(self, layer: int) -> None:
        weights, level = self.parameters.weights, layer + 1
        biases = self._biases(weights, layer, self.count)
        multiply(self._units(level), self._inputs(layer), self._layer(weights, layer), biases, unchanged)
        self._normalise(level)

    @outlined
    def _normalise(self, level: int) -> None:
        units, scores = self._blocks(self.units, level), self._blocks(self.scores, level)
        width, share = self.widths[level], 1.0 / self.sizes[level]
        for row in range(0, len(units), TALL):
            total = squares = zero(NARROW)
            for i in range(0, width, LANES):
                total = total + load(units, row, i, NARROW)
            mean = share * row_sums(total)
            for i in range(0, width, LANES):
                deviations = (load(units, row, i, NARROW) - mean) * load(self.real, level, i, NARROW_ROW)
                squares = squares + deviations * deviations
                store(scores, row, i, deviations)
            factor = 1.0 / root(share * row_sums(squares) + EPSILON)
            store(self.factors[level], row, 0, factor)
            for i in range(0, width, LANES):
                score = factor * load(scores, row, i, NARROW)
                store(scores, row, i, score)
                store(units, row, i, self.activation.apply(score, score))

    @outlined
    def _through_norm(self, level: int) -> None:
        """From slopes by the scores to slopes by the sums."""
        slopes, scores = self._blocks(self.units, level), self._blocks(self.scores, level)
        width, share = self.widths[level], 1.0 / self.sizes[level]
        for row in range(0, len(slopes), TALL):
            total = along = zero(NARROW)
            for i in range(0, width, LANES):
                slope = load(slopes, row, i, NARROW)
                total = total + slope
                along = along + slope * load(scores, row, i, NARROW)
            mean, along = share * row_sums(total), share * row_sums(along)
            factor = load(self.factors[level], row, 0, NARROW)
            for i in range(0, width, LANES):
                slope = load(slopes, row, i, NARROW) - mean - along * load(scores, row, i, NARROW)
                store(slopes, row, i, factor * slope * load(self.real, level, i, NARROW_ROW))

    def _blocks(self, vector: Array, level: int) -> Array:
        rows = (self.count + TALL - 1) // TALL * TALL
        return window(vector, self.unit_starts[level], rows, self.widths[level], self.strides[level])
