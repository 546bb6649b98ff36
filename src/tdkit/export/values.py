"""Weights and networks, as operators."""

from typing import Any

import numpy as np

from tdkit.engine.weights.deferred import Deferred
from tdkit.engine.weights.dense import DenseWeights
from tdkit.engine.weights.sparse import LazyTrace, SparseWeights
from tdkit.export.features import Binary, Features
from tdkit.export.graph import Tensor
from tdkit.export.policy import PolicyGraph
from tdkit.export.translator import Translator
from tdkit.neural import perceptron
from tdkit.neural.inputs import FURTHEST, Inputs, Standardised
from tdkit.neural.minibatch import activations, layer_norm
from tdkit.neural.minibatch.inputs import Observer, PixelInputs, RealInputs
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.perceptron import BatchPerceptron
from tdkit.neural.weights import NetworkWeights

values_of = Translator[Tensor](methods=("value", "values"), advice="Use the weights that the kit makes.")
"""From weights and features to `[batch, columns]` of float64. A method registers any weights of its own."""


# -- Linear weights


@values_of.register(SparseWeights)
@values_of.register(DenseWeights)
def _linear(weights: SparseWeights | DenseWeights, x: Features) -> Tensor:
    return x @ weights.read()


@values_of.register(LazyTrace)
def _lazily_traced(weights: LazyTrace, x: Features) -> Tensor:
    """Folding the trace into the weights would round otherwise than `act` does."""
    values = x @ weights.w
    return values + (x @ weights.z) * weights.gain if weights.gain else values


@values_of.register(Deferred)
def _deferred(weights: Deferred, x: Features) -> Tensor:
    return values_of(weights.frozen, x)


# -- Networks


@values_of.register(NetworkWeights)
def _streaming(weights: NetworkWeights, x: Features) -> Tensor:
    network: Any = weights.network
    inputs = _network_inputs(weights.scales.inputs, x)
    if isinstance(network, perceptron.Perceptron):
        outputs = _perceptron(network, inputs)
    else:
        outputs = _module(network.tensors.module, inputs)
    return outputs.to(float) * weights.unit() + weights.offset


def network_outputs(graph: PolicyGraph, observer: Observer, network: BatchNetwork) -> Tensor:
    """From the graph's observations to a batch network's `[batch, outputs]`, as float64."""
    fed = _network_inputs(observer.inputs, graph.observe(observer.reader, observer.inputs.encoder))
    if isinstance(network, BatchPerceptron):
        return _batch_perceptron(network, fed).to(float)
    outputs = _module(network.training.module, fed)  # type: ignore[attr-defined]
    return outputs.take(np.arange(network.outputs)).to(float)


def _network_inputs(inputs: Inputs, x: Features) -> Features:
    if isinstance(x, Binary):
        return x
    if isinstance(inputs, PixelInputs):
        return x.to(np.float32) * (1.0 / inputs.brightest)
    assert isinstance(inputs, Standardised)
    if inputs.count == 0:
        return x
    varied = inputs.squares > 0
    if isinstance(inputs, RealInputs):
        varied &= ~inputs.binary
    factors = np.sqrt(np.divide(inputs.count, inputs.squares, out=np.ones(len(varied)), where=varied))
    limits = np.where(varied, FURTHEST, 1.0)
    return ((x.to(float) - np.where(varied, inputs.mean, 0.0)) * factors).clip(-limits, limits)


def _normalised(sums: Tensor, epsilon: float) -> Tensor:
    deviations = sums - sums.reduce("ReduceMean", axis=1, keep=True)
    variance = (deviations * deviations).reduce("ReduceMean", axis=1, keep=True)
    return deviations / (variance + epsilon).apply("Sqrt")


def _perceptron(network: perceptron.Perceptron, inputs: Features) -> Tensor:
    *hidden, head = network.layers()
    units = inputs
    for layer in hidden:
        sums = units @ layer[:-1] + layer[-1]
        if layer.shape[1] >= perceptron.NARROWEST:
            sums = _normalised(sums, perceptron.EPSILON)
        units = sums.apply("Max", sums * perceptron.LEAK)
    outputs: Tensor = units @ head[:-1] + head[-1]
    return outputs


def _batch_perceptron(network: BatchPerceptron, inputs: Features) -> Tensor:
    arrays = network.state()["weights"]
    *hidden, (head, head_biases) = zip(arrays[::2], arrays[1::2], strict=True)
    units = inputs if isinstance(inputs, Binary) else inputs.to(np.float32)
    for weights, biases in hidden:
        sums = units @ weights + biases
        if isinstance(network, layer_norm.NormalisedPerceptron):
            sums = _normalised(sums, layer_norm.EPSILON)
        units = sums.apply({activations.Relu: "Relu", activations.Tanh: "Tanh"}[type(network.activation)])
    outputs: Tensor = units @ head + head_biases
    return outputs


def _module(wrapped: Any, inputs: Features) -> Tensor:
    table = inputs.dense() if isinstance(inputs, Binary) else inputs
    return table.through_module(wrapped.module, wrapped.shape).shaped(wrapped.outputs)
