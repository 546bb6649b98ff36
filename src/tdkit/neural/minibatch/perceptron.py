"""The compiled float32 network that hidden sizes stand for, when it learns from batches.

Sizes are data, so one compiled form serves every network. Each layer's units are padded with zeros to a
multiple of `LANES`. The padding's weights start at 0 and get no gradient, so they stay there.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array, Ints, zeros
from tdkit.core.compiler import Scratch, flat, kernel, outlined, vectorised
from tdkit.core.compiler.blocks import LANES, window
from tdkit.neural.minibatch.activations import Activation
from tdkit.neural.minibatch.adam import Aligned, Parameters
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.products import (
    TALL,
    add_column_sums,
    copy,
    multiply,
    multiply_transposed,
    transpose,
    unchanged,
)
from tdkit.neural.network import count_weights

_CROWDED = 128  # rows that begin a multiple of this apart compete for the same few places in the cache


def rounded_up(count: Any, multiple: int) -> Any:
    return -(-count // multiple) * multiple


def _starts(lengths: Any) -> Ints:
    """Of pieces that are laid end to end, and then the end of the last."""
    return np.cumsum([0, *lengths], dtype=np.int64)


class BatchPerceptron(BatchNetwork, Aligned):
    """Hidden layers, and then a linear head. Level 0 is the inputs, and layer i leads from level i to i + 1.

    A hidden layer's weights are a row of biases and then a row for each input. The head may be too thin to
    fill a register, so it has a row for each output instead, and then its biases.
    """

    parameters: Final[Parameters]
    activation: Final[Activation]
    sizes: Final[Ints]  # this and the next five have an entry for each level but the outputs
    widths: Final[Ints]  # with padding
    strides: Final[Ints]
    unit_starts: Final[Ints]
    weight_starts: Final[Ints]
    transpose_starts: Final[Ints]
    units: Scratch  # of the latest pass. Going back replaces them with their slopes.
    results: Scratch
    transposes: Scratch  # of the weights, for going back
    blank: Scratch
    count: int  # of the rows in the latest pass
    transposed: bool  # are the transposes up to date?

    @classmethod
    def zeros(cls, sizes: Sequence[int], rows: int, activation: Activation, epsilon: float) -> Self:
        """With all weights 0. `sizes` runs from the inputs to the outputs, and `epsilon` is Adam's."""
        count_weights(tuple(sizes))
        levels, outputs = np.array(sizes[:-1], np.int64), sizes[-1]
        widths = rounded_up(levels, LANES)
        strides = np.where(widths % _CROWDED == 0, widths + LANES, widths)
        heights = np.append(levels[0], widths[1:])[:-1]  # only layers that are transposed need padded rows
        weight_starts = _starts((heights + 1) * strides[1:])
        transpose_starts = _starts([0, *(widths[2:] * strides[1:-1])])  # the first layer needs none
        unit_starts = _starts(rounded_up(rows, TALL) * strides)
        units = zeros("The network's units", int(unit_starts[-1]), dtype=np.float32)
        return cls(
            rows=rows,
            outputs=outputs,
            parameters=Parameters.zeros(weight_starts[-1] + outputs * (widths[-1] + 1), epsilon),
            activation=activation,
            sizes=levels,
            widths=widths,
            strides=strides,
            unit_starts=unit_starts,
            weight_starts=weight_starts,
            transpose_starts=transpose_starts,
            units=units,
            results=zeros("The network's outputs", rows, outputs, dtype=np.float32),
            transposes=np.zeros(transpose_starts[-1], np.float32),
            blank=np.zeros(widths.max(), np.float32),
            count=0,
            transposed=False,
            **cls._own_fields(units, levels, widths, rows),
        )

    @classmethod
    def _own_fields(cls, units: Array, sizes: Ints, widths: Ints, rows: int) -> dict[str, Any]:
        return {}

    def draw(self, random: np.random.Generator, gain: float, head_gain: float) -> None:
        """Start from orthogonal weights (Saxe et al. 2014), of these lengths."""
        *hidden, head = self._split(self.parameters.weights)[::2]
        for weights in hidden:
            weights[:] = gain * _orthogonal(random, *weights.shape)
        head[:] = head_gain * _orthogonal(random, *head.shape)
        self.transposed = False

    # -- Passes

    def forward(self, inputs: Array) -> Array:
        self._pass(inputs)  # a kernel cannot hand an array to Python
        return self.results[: len(inputs)]

    def predict(self, inputs: Array) -> Array:
        return self.forward(inputs)

    @kernel
    @outlined
    def _pass(self, inputs: Array) -> None:
        self.count, depth = len(inputs), len(self.sizes) - 1
        copy(self._inputs(0), inputs)
        for layer in range(depth):
            self._activate(layer)
        weights, results = self.parameters.weights, self._matrix(self.results[: self.count])
        multiply_transposed(results, self._units(depth), self._head(weights), self._head_biases(weights))

    def _activate(self, layer: int) -> None:
        weights, units = self.parameters.weights, self._units(layer + 1)
        biases = self._biases(weights, layer, self.count)
        multiply(units, self._inputs(layer), self._layer(weights, layer), biases, self.activation.apply)

    @kernel
    @outlined
    @vectorised
    def backward(self, slopes: Array) -> None:
        gradient, depth = self.parameters.gradient, len(self.sizes) - 1
        head, biases = self._head(gradient), self._head_biases(gradient)
        multiply(head, self._matrix(slopes).T, self._units(depth), head, unchanged)
        for output in range(self.outputs):
            total = np.float32(0.0)
            for row in range(len(slopes)):
                total += slopes[row, output]
            biases[output] += total
        for layer in range(depth - 1, -1, -1):
            self._slopes_at(layer + 1, slopes)
            weights, bias_row = self._layer(gradient, layer), self._biases(gradient, layer, 1)
            multiply(weights, self._inputs(layer).T, self._units(layer + 1), weights, unchanged)
            add_column_sums(bias_row, self._units(layer + 1))

    @kernel
    @outlined
    def input_slopes(self, slopes: Array, result: Array) -> None:
        weights, depth = self.parameters.weights, len(self.sizes) - 1
        for level in range(depth, 0, -1):
            self._slopes_at(level, slopes)
        if depth > 0:
            multiply_transposed(self._matrix(result), self._units(1), self._layer(weights, 0), self.blank)
            return
        multiply(self._units(0), self._matrix(slopes), self._head(weights), self._zeros(), unchanged)
        copy(result, self._inputs(0))

    def _slopes_at(self, level: int, slopes: Array) -> None:
        """Replace a level's units with the slopes by their sums. The level above has been done."""
        if level == len(self.sizes) - 1:
            above, weights = self._matrix(slopes), self._head(self.parameters.weights)
        else:
            self._transpose()
            above, weights = self._inputs(level + 1), self._transposed_layer(level)
        multiply(self._units(level), above, weights, self._zeros(), self.activation.through)
        self._through_norm(level)

    def _through_norm(self, level: int) -> None:
        pass

    def _transpose(self) -> None:
        if not self.transposed:
            for layer in range(1, len(self.sizes) - 1):
                stride, start = self.strides[layer + 1], self.weight_starts[layer]
                rows, columns = self.widths[layer], self.widths[layer + 1]
                weights = window(self.parameters.weights, start + stride, rows, columns, stride)
                target = window(
                    self.transposes, self.transpose_starts[layer], columns, rows, self.strides[layer]
                )
                transpose(target, weights)
            self.transposed = True

    # -- Changing the weights

    @kernel
    def squared_gradient(self) -> float:
        return float(self.parameters.squared_gradient())

    @kernel
    def step(self, alpha: float, scale: float) -> None:
        self.transposed = False
        self.parameters.step(alpha, scale)

    @kernel
    def follow(self, other: Self, share: float) -> None:
        self.transposed = False
        self.parameters.follow(other.parameters, share)

    @kernel
    def rescale(self, factor: float, shift: float) -> None:
        head, biases = self._head(self.parameters.weights), self._head_biases(self.parameters.weights)
        for output in range(self.outputs):
            biases[output] = factor * biases[output] + shift
            for i in range(head.shape[1]):
                head[output, i] *= factor

    def checkpoint(self) -> Callable[[], None]:
        put_back = self.parameters.checkpoint()

        def roll_back() -> None:
            self.transposed = False
            put_back()

        return roll_back

    def array_counts(self) -> tuple[int, int]:
        return 2 * len(self.sizes), 2 * len(self.sizes)

    def state(self) -> dict[str, Any]:
        return self.parameters.state(self._split)

    def resume(self, state: dict[str, Any]) -> None:
        self.transposed = False
        self.parameters.resume(state, self._split)

    # -- Views. `vector` is the weights, or anything laid out as they are.

    def _split(self, vector: Array) -> list[Array]:
        """Each layer's `[inputs, outputs]` and then its biases, without padding."""
        views = []
        for layer, size in enumerate(self.sizes[1:]):
            views += [self._layer(vector, layer)[:, :size], self._biases(vector, layer, 1)[0, :size]]
        return [*views, self._head(vector)[:, : self.sizes[-1]].T, self._head_biases(vector)]

    def _layer(self, vector: Array, layer: int) -> Array:
        stride = self.strides[layer + 1]
        return window(
            vector, self.weight_starts[layer] + stride, self.sizes[layer], self.widths[layer + 1], stride
        )

    def _transposed_layer(self, layer: int) -> Array:
        start, stride = self.transpose_starts[layer], self.strides[layer]
        return window(self.transposes, start, self.sizes[layer + 1], self.widths[layer], stride)

    def _biases(self, vector: Array, layer: int, repeats: int) -> Array:
        return window(vector, self.weight_starts[layer], repeats, self.widths[layer + 1], 0)

    def _head(self, vector: Array) -> Array:
        return window(vector, self.weight_starts[-1], self.outputs, self.widths[-1], self.widths[-1])

    def _head_biases(self, vector: Array) -> Array:
        start = self.weight_starts[-1] + self.outputs * self.widths[-1]
        return vector[start : start + self.outputs]

    def _units(self, level: int) -> Array:
        return window(
            self.units, self.unit_starts[level], self.count, self.widths[level], self.strides[level]
        )

    def _inputs(self, level: int) -> Array:
        """The units without their padding."""
        return window(self.units, self.unit_starts[level], self.count, self.sizes[level], self.strides[level])

    def _zeros(self) -> Array:
        return window(self.blank, 0, self.count, len(self.blank), 0)

    def _matrix(self, table: Array) -> Array:
        """A table with the type of the other views, so that each product is compiled once."""
        return window(flat(table), 0, table.shape[0], table.shape[1], table.shape[1])


def _orthogonal(random: np.random.Generator, rows: int, columns: int) -> Array:
    basis, triangle = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
    basis = basis * np.sign(np.diag(triangle))
    return np.asarray(basis if rows >= columns else basis.T)
