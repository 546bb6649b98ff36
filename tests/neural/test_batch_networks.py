"""The networks that learn from batches, against torch's autograd and Adam."""

import copy
import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import tdkit as td
from tdkit.envs.problem import Problem
from tdkit.neural.minibatch.activations import Relu, Tanh
from tdkit.neural.minibatch.choice import Head, NetworkDesign, is_image
from tdkit.neural.minibatch.inputs import observer

SHAPES = [((4, 64, 64, 2), 64), ((7, 150, 33, 128, 19), 37), ((3, 5, 1), 1), ((20, 3), 6)]


def made(sizes, rows, **options):
    design = NetworkDesign(**{"network": sizes[1:-1], "shape": sizes[:1], "rows": rows + 3} | options)
    return design.make([Head(sizes[-1])], np.random.default_rng(0))[0]


def as_module(network, activation=Relu, layer_norm=False):
    arrays, layers = network.state()["weights"], []
    for weights, biases in zip(arrays[::2], arrays[1::2], strict=True):
        if layers:
            layers += [nn.LayerNorm(len(weights), elementwise_affine=False)] if layer_norm else []
            layers.append(nn.ReLU() if activation is Relu else nn.Tanh())
        layers.append(nn.Linear(*weights.shape))
        layers[-1].load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
    return nn.Sequential(*layers)


def follows_torch(network, module, sizes, rows):
    """Three steps, each on the gradients of two passes, shortened by a half."""
    random, optimizer = np.random.default_rng(1), torch.optim.Adam(module.parameters(), 0.01, eps=1e-3)
    for _ in range(3):
        for count in (rows, rows // 2 + 1):
            x, slopes = (random.normal(size=(count, size)).astype("f") for size in (sizes[0], sizes[-1]))
            given, by_inputs = torch.tensor(x, requires_grad=True), np.zeros_like(x)
            outputs = module(given)
            outputs.backward(torch.tensor(slopes))
            assert_allclose(network.forward(x), outputs.detach(), atol=2e-4)
            network.input_slopes(slopes, by_inputs)
            assert_allclose(by_inputs, given.grad, atol=2e-4)
            network.forward(x), network.backward(slopes)
        length = nn.utils.clip_grad_norm_(module.parameters(), np.inf).item()
        assert network.squared_gradient() == pytest.approx(length**2, rel=1e-3)
        nn.utils.clip_grad_norm_(module.parameters(), length / 2)
        network.step(0.01, 0.5), optimizer.step(), optimizer.zero_grad()
    assert_allclose(network.predict(x), module(given).detach(), atol=2e-4)


def perceptrons_follow_torch(activation, layer_norm):
    for sizes, rows in SHAPES:
        network = made(sizes, rows, activation=activation, layer_norm=layer_norm, epsilon=1e-3)
        follows_torch(network, as_module(network, activation, layer_norm), sizes, rows)


@pytest.mark.parametrize(("activation", "layer_norm"), [(Tanh, False), (Relu, True)])
def test_outputs_gradients_and_adam_are_torchs(activation, layer_norm):
    perceptrons_follow_torch(activation, layer_norm)


@pytest.mark.parametrize(("activation", "layer_norm"), [(Relu, False), (Tanh, True)])
def test_so_they_are_as_plain_numpy(activation, layer_norm, interpreted):
    perceptrons_follow_torch(activation, layer_norm)


def test_so_they_are_for_a_module():
    sizes, rows = SHAPES[0]
    module = as_module(made(sizes, rows))
    network = made(sizes, rows, network=copy.deepcopy(module), epsilon=1e-3, input_slopes=True)
    follows_torch(network, module, sizes, rows)


STEP_ELSEWHERE = """
import pickle, sys
network, x, slopes = pickle.load(sys.stdin.buffer)
network.forward(x), network.backward(slopes), network.step(0.01, 1.0)
pickle.dump(network.state(), sys.stdout.buffer)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are kinds of x86")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_other_processors_take_the_same_step_and_save_the_same_arrays(cpu, features):
    sizes, rows = SHAPES[1]
    network, random = made(sizes, rows, layer_norm=True, epsilon=1e-3), np.random.default_rng(0)
    x, slopes = (random.normal(size=(rows, size)).astype("f") for size in (sizes[0], sizes[-1]))
    finished = subprocess.run(
        [sys.executable, "-c", STEP_ELSEWHERE],
        input=pickle.dumps((network, x, slopes)),
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        stdout=subprocess.PIPE,
        check=True,
    )
    network.forward(x), network.backward(slopes), network.step(0.01, 1.0)
    theirs, ours = pickle.loads(finished.stdout), network.state()
    assert [array.shape for array in theirs["weights"][::2]] == [(7, 150), (150, 33), (33, 128), (128, 19)]
    for name in ("weights", "means"):
        for their_array, our_array in zip(theirs[name], ours[name], strict=True):
            assert_allclose(their_array, our_array, atol=1e-4)


def test_tanh_is_close_everywhere():
    network = made((1, 1, 1), 2001, activation=Tanh)
    network.resume({"steps": 0, "weights": [np.ones((1, 1)), np.zeros(1)] * 2})
    x = np.append(np.linspace(-10, 10, 2001), [1e30, -1e30, np.nan]).astype("f")[:, None]
    assert_allclose(network.predict(x), np.tanh(x), atol=5e-6)


@pytest.mark.parametrize("kind", ["perceptron", "module"])
def test_copies_resume_exactly_and_follow(kind):
    sizes, rows = (7, 20, 33, 3), 5
    network = made(sizes, rows, activation=Tanh)
    network = network if kind == "perceptron" else made(sizes, rows, network=as_module(network))
    x, slopes = np.ones((rows, 7), "f"), np.ones((rows, 3), "f")

    def learn(each):
        each.forward(x), each.backward(slopes), each.step(0.01, 1.0)
        return np.concatenate([array.ravel() for array in each.state()["weights"]])

    target, resumed = copy.deepcopy(network), copy.deepcopy(network)
    first = learn(network)
    resumed.resume(network.state()), target.follow(network, 1.0)
    pickled, second = pickle.loads(pickle.dumps(network)), learn(network)
    assert_array_equal(learn(resumed), second)
    assert_array_equal(learn(pickled), second)
    target.follow(network, 0.25)
    followed = np.concatenate([array.ravel() for array in target.state()["weights"]])
    assert_allclose(followed, 0.75 * first + 0.25 * second, atol=1e-6)
    with pytest.raises(ValueError, match="does not fit"):
        network.resume(made((7, 3), rows).state())


def test_rescaling_is_an_affine_map_of_the_outputs():
    network, x = made((3, 5, 2), 4, activation=Tanh), np.ones((4, 3), "f")
    before = network.predict(x).copy()
    network.rescale(3.0, -1.0)
    assert_allclose(network.predict(x), 3 * before - 1, atol=1e-5)


def inputs_of(space, observations, convolved=False):
    seen = observer(Problem(td.Spaces(space, 2)), None, convolved)
    rows, table = seen.rows(observations), seen.table(len(observations))
    seen.inputs.notice_all(rows)
    seen.inputs.gather(rows, np.arange(len(rows)), table)
    return rows, table.tolist()


MIXED = spaces.Dict(kind=spaces.Discrete(3, start=1), size=spaces.Box(0, 9, (1,)))


@pytest.mark.parametrize(
    ("space", "observations", "expected"),
    [
        (spaces.Discrete(3), [2, 0], [[0, 0, 1], [1, 0, 0]]),
        (spaces.MultiBinary(2), [[0, 1], [1, 1]], [[0, 1, 0, 0], [0, 0, 0, 1]]),
        (spaces.Box(0, 149, (2,), np.int32), [[10, 7], [30, 3]], [[-1, 1], [1, -1]]),
        (spaces.Box(-np.inf, np.inf, (1,), np.float64), [[1e9], [1e9 + 2]], [[-1], [1]]),
        (MIXED, [{"kind": 3, "size": [2]}, {"kind": 1, "size": [8]}], [[0, 0, 1, -1], [1, 0, 0, 1]]),
        (spaces.MultiDiscrete([2, 5000]), [[1, 40], [1, 20]], [[0, 1, 1], [0, 1, -1]]),
    ],
)
def test_categories_are_one_hot_and_numbers_are_standardised(space, observations, expected, interpreted):
    assert inputs_of(space, observations)[1] == expected


@pytest.mark.parametrize("shape", [(16, 20), (3, 16, 20), (16, 20, 3), (2, 16, 20, 3)])
def test_images_stay_bytes_and_are_convolved_wherever_their_channels_are(shape, interpreted):
    space, before = spaces.Box(0, 255, shape, np.uint8), torch.get_rng_state()
    rows, table = inputs_of(space, [np.full(shape, 51)], convolved=True)
    assert (is_image(space), rows.dtype) == (True, np.uint8)
    assert_allclose(table, 0.2, rtol=1e-6)
    (network,) = NetworkDesign(network="cnn", shape=shape, rows=1).make([Head(5)], np.random.default_rng(0))
    assert network.predict(np.array(table, "f")).shape == (1, 5)
    assert network.state()["weights"][0].shape[1] == np.prod(shape) // (16 * 20)
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(ValueError, match="0 to 255"):
        inputs_of(space, [np.full(shape, 0.5)])
