"""Hidden sizes and torch modules, with their normalisation."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from shipped import compare, samples, some_masks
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


# -- Networks that learn from batches

MOTORS = spaces.Box(np.float32([[-2, 10, -np.inf]]), np.float32([[2, 10.5, 0.5]]))
MIXED = spaces.Dict(place=BOX, gear=spaces.Discrete(3, start=1), lamps=spaces.MultiBinary(2))
SWITCHES = spaces.MultiDiscrete([3, 4], start=[-1, 5])


def experienced(agent, observer, network):
    """With statistics, and with weights and biases far from their first."""
    seen = samples(agent.problem.observations.space, 20, seed=1)
    observer.inputs.notice_all(observer.rows(seen))
    state, random = network.state(), np.random.default_rng(0)
    for array in state["weights"]:
        array[...] = random.normal(size=array.shape) * (0.6 if array.ndim > 1 else 0.2)
    network.resume(state)
    return agent


def ppo(observations, actions, **options):
    agent = td.PPO(td.Spaces(observations, actions), seed=0, **{"network": (8, 5)} | options)
    return experienced(agent, agent._model.observer, agent._model.actor)


@pytest.mark.parametrize(
    ("space", "actions", "options"),
    [
        (BOX, spaces.Discrete(4, start=2), {}),
        (MIXED, SWITCHES, {}),
        (spaces.MultiDiscrete([40, 40]), spaces.MultiBinary(70), {}),
        (spaces.Discrete(30), spaces.Dict(a=spaces.Discrete(2), b=SWITCHES), {}),
        (BOX, SWITCHES, {"joint_actions": True, "features": td.features.Tiles(4, 4, size=20)}),
        (spaces.Box(0, 255, (5,), np.uint8), 4, {}),
    ],
)
def test_ppo_with_discrete_actions(space, actions, options, tmp_path):
    chosen = compare(ppo(space, actions, **options), tmp_path, samples(space, 25))
    assert len(np.unique(chosen, axis=0)) > 1


def test_ppo_with_a_mask_for_each_dimension(tmp_path):
    masks = np.hstack([some_masks(25, 3), some_masks(25, 4)])
    compare(ppo(BOX, SWITCHES, mask_actions=True), tmp_path, samples(BOX, 25), masks)


def test_ppo_scales_and_clips_continuous_actions(tmp_path):
    observations = np.float32(np.random.default_rng(0).normal([120, 0, 3], [40, 0.02, 0], (40, 3)))
    actions = compare(ppo(BOX, MOTORS, network=()), tmp_path, observations, tolerance=1e-5)
    assert all(action in MOTORS for action in actions)
    assert ((actions == MOTORS.high).any(axis=0) & (actions < MOTORS.high).any(axis=0)).all()


def test_ppo_on_images(tmp_path):
    images = spaces.Box(0, 255, (16, 20, 3), np.uint8)
    agent = td.PPO(td.Spaces(images, spaces.Box(-100, 100, (2,))), seed=0)
    assert np.ptp(compare(agent, tmp_path, samples(images, 4), tolerance=1e-5), axis=0).min() > 1e-3


@pytest.mark.parametrize(("space", "layer_norm"), [(MIXED, True), (spaces.Discrete(30), False)])
def test_dqn(space, layer_norm, tmp_path):
    agent = td.DQN(td.Spaces(space, SWITCHES), network=(8, 5), layer_norm=layer_norm, buffer=10, seed=0)
    experienced(agent, agent._kit.observer, agent._deep_q().averaged.network)
    assert len(np.unique(compare(agent, tmp_path, samples(space, 25)), axis=0)) > 1


@pytest.mark.parametrize("network", [(8, 5), nn.Linear(3, 4)], ids=["sizes", "module"])
def test_sac_squashes_into_its_bounds(network, tmp_path):
    motors = spaces.Box(np.float32([-2, 10]), np.float32([2, 10.5]))
    agent = td.SAC(td.Spaces(BOX, motors), network=network, buffer=10, seed=0)
    experienced(agent, agent._kit.observer, agent._rule.averaged)
    actions = compare(agent, tmp_path, samples(BOX, 25), tolerance=1e-5)
    assert all(action in motors for action in actions)
    assert np.ptp(actions, axis=0).min() > 0.01
