"""The compiled network that hidden sizes stand for."""

import math
from itertools import pairwise
from typing import Final

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.core.compiler import Scratch, inline, kernel, outlined, vectorised
from tdkit.engine.weights.vectors import add_scaled, dot
from tdkit.neural.network import Network, count_weights

LEAK = 0.01
EPSILON = 1e-5
NARROWEST = 3
"""Normalising a narrower layer would leave only signs."""


@inline
def _normalise(sums: Floats) -> float:
    """To mean 0 and variance 1, in place. Return the factor."""
    mean = variance = 0.0
    for i in range(len(sums)):
        mean += sums[i]
    mean /= len(sums)
    for i in range(len(sums)):
        variance += (sums[i] - mean) ** 2
    factor = 1.0 / math.sqrt(variance / len(sums) + EPSILON)
    for i in range(len(sums)):
        sums[i] = (sums[i] - mean) * factor
    return factor


@inline
def _activate(sums: Floats) -> float:
    """Turn a hidden layer's sums into its units, in place. Return the factor that normalised them."""
    factor = _normalise(sums) if len(sums) >= NARROWEST else 1.0
    for i in range(len(sums)):
        sums[i] = max(sums[i], LEAK * sums[i])
    return factor


@kernel
def _activate_rows(table: Floats, biases: Floats) -> None:
    for row in range(len(table)):
        add_scaled(table[row], 1.0, biases)
        _activate(table[row])


@inline
def _through_normalise(slopes: Floats, units: Floats, factor: float) -> None:
    """From slopes by the normalised sums to slopes by the raw ones, in place."""
    mean = along = 0.0
    for i in range(len(slopes)):
        mean += slopes[i]
        along += slopes[i] * _before_leak(units[i])
    mean, along = mean / len(slopes), along / len(slopes)
    for i in range(len(slopes)):
        slopes[i] = factor * (slopes[i] - mean - along * _before_leak(units[i]))


@inline
def _before_leak(unit: float) -> float:
    return unit if unit > 0.0 else unit * (1.0 / LEAK)


@inline
@vectorised
def _blend(target: Floats, decay: float, amount: float, source: Floats) -> float:
    square = 0.0
    for i in range(len(target)):
        kept = target[i] if abs(target[i]) > 1e-150 and decay > 0.0 else 0.0  # subnormal numbers are slow
        target[i] = blended = decay * kept + amount * source[i]
        square += blended * blended
    return square


class Perceptron(Network):
    """Each hidden layer is linear, then normalised across its units, then a leaky ReLU. The last is linear.

    A layer's weights are a row for each input, and then a row of biases. Its gradient is the outer product
    of its inputs and its slopes, so g is never stored.
    """

    sizes: Final[Ints]
    w: Floats
    z: Floats
    pending: Floats  # empty unless changes are deferred
    units: Scratch  # every layer's, the inputs first
    slopes: Scratch  # of the marked outputs, by each unit's sum
    factors: Scratch
    trace_square: float = 0.0

    @classmethod
    def drawn(
        cls, sizes: tuple[int, ...], active: int, random: np.random.Generator, defer: bool
    ) -> "Perceptron":
        """`active` inputs are not zero at a time. The last layer is zero, so every output starts at 0."""
        count, layers = count_weights(sizes), []
        for fan, (inputs, outputs) in zip((active, *sizes[1:]), pairwise(sizes), strict=False):
            layers.append(random.uniform(-1, 1, (inputs + 1) * outputs) / math.sqrt(fan))
        if active < sizes[0]:  # a bias would make the states look alike
            layers[0][-sizes[1] :] = 0
        layers[-1][:] = 0
        return cls(
            sizes=np.array(sizes),
            w=np.concatenate(layers),
            z=np.zeros(count),
            pending=np.zeros(count if defer else 0),
            units=np.zeros(sum(sizes)),
            slopes=np.zeros(sum(sizes)),
            factors=np.zeros(len(sizes)),
        )

    @outlined
    def forward(self, inputs: Floats) -> Floats:
        sizes, w, units = self.sizes, self.w, self.units
        for i in range(len(inputs)):
            units[i] = inputs[i]
        first = row = 0
        for layer in range(1, len(sizes)):
            count, width = sizes[layer - 1], sizes[layer]
            sums = units[first + count : first + count + width]
            sums[:] = 0.0
            for i in range(count + 1):
                unit = units[first + i] if i < count else 1.0
                if unit != 0.0:
                    add_scaled(sums, unit, w[row : row + width])
                row += width
            first += count
            if layer < len(sizes) - 1:
                self.factors[layer] = _activate(sums)
        return units[first:]

    def layers(self) -> list[Floats]:
        """A view of each layer's weights, whose last row is the biases. Python only."""
        layers, start, w = [], 0, self.w
        for count, width in pairwise(self.sizes.tolist()):
            layers.append(w[start : start + (count + 1) * width].reshape(count + 1, width))
            start += (count + 1) * width
        return layers

    def predict(self, table: Floats) -> Floats:
        *hidden, head = self.layers()
        for layer in hidden:
            table = table @ layer[:-1]
            _activate_rows(table, layer[-1])
        return np.asarray(table @ head[:-1] + head[-1])

    @outlined
    def backward(self, marks: Floats) -> None:
        sizes, w, units, slopes = self.sizes, self.w, self.units, self.slopes
        first, row = len(units) - len(marks), len(w)
        for i in range(len(marks)):
            slopes[first + i] = marks[i]
        for layer in range(len(sizes) - 1, 1, -1):
            count, width = sizes[layer - 1], sizes[layer]
            above, first, row = slopes[first : first + width], first - count, row - (count + 1) * width
            for i in range(count):
                slope = dot(w[row + i * width : row + (i + 1) * width], above)
                slopes[first + i] = slope if units[first + i] > 0.0 else LEAK * slope
            if count >= NARROWEST:
                below = slice(first, first + count)
                _through_normalise(slopes[below], units[below], self.factors[layer - 1])

    @outlined
    def blend(self, target: Floats, decay: float, amount: float) -> float:
        """target = decay target + amount g. Return its ‖·‖²."""
        first, row, square = 0, 0, 0.0
        for layer in range(1, len(self.sizes)):
            count, width = self.sizes[layer - 1], self.sizes[layer]
            above = self.slopes[first + count : first + count + width]
            for i in range(count + 1):
                unit = self.units[first + i] if i < count else 1.0
                square += _blend(target[row : row + width], decay, amount * unit, above)
                row += width
            first += count
        return square

    def mark(self, decay: float, amount: float) -> None:
        self.trace_square = self.blend(self.z, decay, amount)

    def move(self, along_trace: bool, amount: float) -> None:
        target = self.pending if len(self.pending) else self.w
        if along_trace:
            add_scaled(target, amount, self.z)
        else:
            self.blend(target, 1.0, amount)

    def commit(self, share: float) -> None:
        if len(self.pending):
            add_scaled(self.w, share, self.pending)
            self.pending[:] = 0.0

    def squares(self) -> tuple[float, float]:
        first, square = 0, 0.0
        for layer in range(1, len(self.sizes)):
            middle = first + self.sizes[layer - 1]
            below, above = self.units[first:middle], self.slopes[middle : middle + self.sizes[layer]]
            first, square = middle, square + (dot(below, below) + 1.0) * dot(above, above)
        return square, self.trace_square

    def along(self) -> float:
        first, row, total = 0, 0, 0.0
        for layer in range(1, len(self.sizes)):
            count, width = self.sizes[layer - 1], self.sizes[layer]
            above = self.slopes[first + count : first + count + width]
            for i in range(count + 1):
                total += (self.units[first + i] if i < count else 1.0) * dot(self.z[row : row + width], above)
                row += width
            first += count
        return total

    def read(self) -> Floats:
        return self.w.copy()

    def write(self, weights: Floats) -> None:
        self.w[:] = weights
