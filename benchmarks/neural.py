"""Streaming TD(λ) against a plain PyTorch loop. Imports, compiling and making each learner are not timed."""

import harness

# isort: split
import gymnasium
import numpy as np
import torch
from torch import nn

import tdkit as td

GAMMA, LAM, ALPHA = 0.99, 0.8, 1e-4


def module(inputs, hidden):
    """The layers that hidden sizes stand for, in torch's quicker float32."""
    layers = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.LayerNorm(width, elementwise_affine=False), nn.LeakyReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, 1))


def plain_loop(network, path, rewards):
    parameters, path = list(network.parameters()), torch.tensor(path, dtype=torch.float32).unbind()
    traces = [torch.zeros_like(parameter) for parameter in parameters]

    def run():
        for step, reward in enumerate(rewards):
            value = network(path[step])
            gradients = torch.autograd.grad(value, parameters)
            with torch.no_grad():
                error = reward + GAMMA * network(path[step + 1]).item() - value.item()
                for parameter, trace, gradient in zip(parameters, traces, gradients, strict=True):
                    trace.mul_(GAMMA * LAM).add_(gradient)
                    parameter.add_(trace, alpha=ALPHA * error)

    return run


def stepped(network, path, rewards, alpha):
    spaces = td.Spaces(gymnasium.spaces.Box(-np.inf, np.inf, path.shape[1:]))
    agent = td.TD(spaces, network=network, gamma=GAMMA, lam=LAM, alpha=alpha, seed=0)

    def run():
        agent.start(path[0])
        for reward, observation in zip(rewards, path[1:], strict=True):
            agent.step(reward, observation)

    return run


def streaming():
    for inputs, hidden, steps in [(4, (64, 64), 2000), (32, (128, 128), 1000), (256, (512, 512), 200)]:
        random = np.random.default_rng(0)
        stream = random.normal(size=(steps + 1, inputs)), random.normal(size=steps).tolist()
        runs = {
            "a fixed α": stepped(hidden, *stream, ALPHA),
            "alpha='auto'": stepped(hidden, *stream, "auto"),
            "as a torch module": stepped(module(inputs, hidden), *stream, ALPHA),
        }
        *ours, theirs = harness.race(*runs.values(), plain_loop(module(inputs, hidden), *stream), repeats=3)
        for name, spent in zip(runs, ours, strict=True):
            job = f"A TD(λ) step, {inputs} inputs to {hidden}, {name}"
            harness.row(job, spent / steps, "a PyTorch loop", theirs / steps)


if __name__ == "__main__":
    streaming()
