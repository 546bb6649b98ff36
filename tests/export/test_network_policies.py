"""Hidden sizes and torch modules, with their normalisation."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from shipped import compare, samples
from torch import nn

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")

# Far from 0 and on unlike scales, so that normalisation matters. One coordinate is constant.
BOX = spaces.Box(np.float32([100, -0.01, 3]), np.float32([140, 0.01, 3]))


def driven(agent, steps=30):
    """It has seen enough to have statistics."""
    first, *others = samples(agent.problem.observations.space, steps, seed=1)
    agent.start(first)
    for step, observation in enumerate(others):
        agent.step(step % 3 - 1.0, observation)
    return agent


def shuffled(agent):
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    return agent


@pytest.mark.parametrize(
    ("method", "space", "options"),
    [
        (td.QLearning, BOX, {"network": (8, 2, 6)}),
        (td.QLearning, BOX, {"network": ()}),
        (td.Sarsa, BOX, {"network": (8,), "alpha": 0.01}),
        (td.Sarsa, BOX, {"network": (8,), "features": td.features.Tiles(4, 4, size=40)}),
        (td.ExpectedSarsa, BOX, {"network": (8,), "initial_value": 5.0}),
        (td.ActorCritic, spaces.Discrete(30), {"network": (8,)}),
    ],
)
def test_hidden_sizes_that_learn_from_a_stream(method, space, options, tmp_path):
    agent = shuffled(driven(method(td.Spaces(space, 5), seed=0, **options)))
    observations = samples(space, 100)
    if space is BOX:
        observations += list(np.float32(np.random.default_rng(0).normal(0, [500, 0.2, 2], (40, 3))))
    assert len(set(compare(agent, tmp_path, observations))) > 1


class Counting(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, outputs)
        )

    def forward(self, x):
        return self.layers(x.reshape(len(x), -1))


@pytest.mark.parametrize(("space", "inputs"), [(BOX, 3), (spaces.Discrete(12), 12)])
def test_a_module_takes_its_normalisation_with_it(space, inputs, tmp_path, capfd):
    module = Counting(inputs, 5).double()
    agent = shuffled(driven(td.QLearning(td.Spaces(space, 5), network=module, seed=0)))
    assert len(set(compare(agent, tmp_path, samples(space, 100)))) > 1
    assert module.layers[0].weight.dtype == torch.float64
    assert capfd.readouterr() == ("", "")
    assert b"test_network_policies" not in (tmp_path / "policy.onnx").read_bytes()


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_a_module_that_is_not_one_graph_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Branching cannot be exported"):
        td.QLearning(td.Spaces(BOX, 2), network=Branching(3, 2)).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
