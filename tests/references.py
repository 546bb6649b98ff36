"""What the tests of DQN and SAC share: their networks and inputs in plain torch, and a problem of images."""

import gymnasium
import numpy as np
import torch
from torch import nn


def torch_copy(network, layer_norm):
    arrays, layers = network.state()["weights"], []
    for weights, biases in zip(arrays[::2], arrays[1::2], strict=True):
        linear = nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
        norm = nn.LayerNorm(len(biases), elementwise_affine=False) if layer_norm else nn.Identity()
        layers += [linear, norm, nn.ReLU()]
    return nn.Sequential(*layers[:-2])


def torch_weights(module, transposed=True):
    """As one vector. A perceptron's matrices are the transposes of torch's."""
    arrays = [parameter.detach().numpy() for parameter in module.parameters()]
    return np.concatenate([(array.T if transposed else array).ravel() for array in arrays])


def standardised(observations, seen):
    if len(seen) > 1:
        observations = ((observations - seen.mean(axis=0)) / seen.std(axis=0)).clip(-10, 10)
    elif len(seen) == 1:
        observations = observations.clip(-1, 1)
    return torch.tensor(observations, dtype=torch.float32)


class Pictures(gymnasium.Env):
    """One step: the action should say which half of the picture is lit."""

    observation_space = gymnasium.spaces.Box(0, 255, (16, 16), np.uint8)

    def __init__(self, action_space):
        self.action_space = action_space

    def picture(self, side):
        picture = np.zeros((16, 16), np.uint8)
        picture[:, 8 * side : 8 * side + 8] = 255
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.picture(self.side), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.picture(self.side), -float(np.abs(action - self.side).sum()), True, False, {}
