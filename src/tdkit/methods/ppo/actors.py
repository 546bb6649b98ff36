"""PPO's two networks, the distributions that the actor's outputs stand for, and the optimiser's state."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.envs.spaces import UNBOUNDED, Finite, Vector
from tdkit.neural.modules import Wrapped, actor_and_critic, put_arrays, to_array
from tdkit.neural.network import count_weights, modules_in

_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-5, "weight_decay": 0.0, "amsgrad": False, "maximize": False}


class Layers(nn.Module):
    """A tanh perceptron. Unlike `nn.Linear`, it starts from a generator of its own."""

    def __init__(self, sizes: tuple[int, ...], last_gain: float, generator: torch.Generator) -> None:
        super().__init__()
        count_weights(sizes)
        self.layers = []
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight, gain = torch.empty(inputs, outputs, dtype=torch.float32), math.sqrt(2)
            nn.init.orthogonal_(weight, last_gain if layer == len(sizes) - 2 else gain, generator)
            self.layers.append((nn.Parameter(weight), nn.Parameter(torch.zeros_like(weight[0]))))
        self.registered = nn.ParameterList(part for pair in self.layers for part in pair)

    def forward(self, x: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(self.layers):
            x = torch.addmm(bias, x.tanh() if layer else x, weight)
        return x


class Categorical:
    """The outputs are a preference for each action."""

    def __init__(self, actions: Finite) -> None:
        self.size, self.blank = actions.size, np.zeros((), np.int64)
        self.parameters: list[Tensor] = []

    def choose(self, outputs: Floats, masks: Bools, noise: Floats | None) -> Array:
        """The likeliest actions or, with noise, a draw."""
        scores = outputs if noise is None else outputs + noise
        return np.asarray((np.where(masks, scores, -np.inf) if masks.size else scores).argmax(axis=1))

    def noise(self, random: np.random.Generator, *shape: int) -> Floats:
        return random.gumbel(size=(*shape, self.size))

    def taken(self, actions: Array) -> Array:
        return actions

    def judge(self, outputs: Tensor, masks: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log probability, and the mean entropy."""
        # A finite floor, since 0 times -inf would make the entropy NaN.
        scores = outputs.masked_fill(~masks, torch.finfo(outputs.dtype).min / 2) if masks.numel() else outputs
        logs = scores.log_softmax(1)
        return logs.gather(1, actions[:, None])[:, 0], -(logs.exp() * logs).sum(1).mean()


class Gaussian:
    """The outputs are means, on a scale where a Box runs from -1 to 1. All states share one spread."""

    def __init__(self, actions: Vector, like: Tensor) -> None:
        self.size, self.blank, self.low, self.high = actions.size, actions.blank(), actions.low, actions.high
        bounded = np.maximum(abs(self.low), abs(self.high)) < UNBOUNDED
        low, high = np.where(bounded, self.low, -1.0), np.where(bounded, self.high, 1.0)
        self.middle, self.radius = np.clip((low + high) / 2, self.low, self.high), (high - low) / 2
        self.log_spread = like.new_full((self.size,), -0.5).requires_grad_()
        self.parameters = [self.log_spread]

    def choose(self, outputs: Floats, masks: Bools, noise: Floats | None) -> Array:
        return outputs if noise is None else outputs + np.exp(to_array(self.log_spread)) * noise

    def noise(self, random: np.random.Generator, *shape: int) -> Floats:
        return random.standard_normal((*shape, self.size))

    def taken(self, actions: Array) -> Array:
        """Clipped only on the way to the environment: the ratios are of the draws themselves."""
        return np.asarray(np.minimum(np.maximum(self.middle + self.radius * actions, self.low), self.high))

    def judge(self, outputs: Tensor, masks: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Both up to a constant."""
        deviations, entropy = (actions - outputs) * (-self.log_spread).exp(), self.log_spread.sum()
        return -0.5 * deviations.square().sum(1) - entropy, entropy


class Networks:
    """An actor and a critic, trained together by Adam."""

    def __init__(
        self, network: Any, shape: tuple[int, ...], actions: Finite | Vector, seed: int, device: str | None
    ) -> None:
        modules = modules_in(network)
        if not modules:
            generator, shape = torch.Generator().manual_seed(seed), (math.prod(shape),)
            ends = (actions.size, 0.01), (1, 0.0)  # at first the policy is even, and every value the same
            modules = tuple(Layers((*shape, *network, size), gain, generator) for size, gain in ends)
        if device is not None:
            place = _usable(device)
            modules = tuple(module.to(place) for module in modules)
        self.actor, self.critic = actor_and_critic(modules, shape, actions.size)
        first = self.actor.parameters[0]
        self.policy = Categorical(actions) if isinstance(actions, Finite) else Gaussian(actions, first)
        both = [*self.actor.parameters, *self.policy.parameters, *self.critic.parameters]
        self.parameters: list[Tensor] = list(dict.fromkeys(both))  # they may share layers
        self.means, self.squares = ([torch.zeros_like(p) for p in self.parameters] for _ in range(2))
        self.counts = [torch.zeros((), dtype=torch.float32, device=p.device) for p in self.parameters]

    def descend(self, loss: Tensor, alpha: float, max_norm: float) -> None:
        """One step. The class `torch.optim.Adam` would first spend a second importing torch's compiler."""
        gradients = list(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        gradients = [
            _laid_out_as(p, gradient) for p, gradient in zip(self.parameters, gradients, strict=True)
        ]
        excess = torch.stack(torch._foreach_norm(gradients)).norm().div(max_norm).clamp(min=1).float()
        with torch.no_grad():
            settings: Any = _ADAM | {"lr": alpha, "grad_scale": excess, "fused": True}
            adam(self.parameters, gradients, self.means, self.squares, [], self.counts, **settings)

    def arrays(self) -> list[Array]:
        return [to_array(tensor) for tensor in self._tensors()]

    def put(self, arrays: list[Array]) -> None:
        put_arrays(self._tensors(), arrays)

    def _tensors(self) -> list[Tensor]:
        learned = [*self.actor.tensors(), *self.policy.parameters, *self.critic.tensors()]
        return [*learned, *self.means, *self.squares, *self.counts]


def _laid_out_as(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Fused Adam pairs entries by their place in memory."""
    same = gradient.stride() == parameter.stride()
    return gradient if same else torch.empty_like(parameter).copy_(gradient)


def outputs_of(network: Wrapped, inputs: Floats) -> Floats:
    with torch.no_grad():
        return network(inputs).to("cpu", torch.float64).numpy()


def _usable(device: str) -> torch.device:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device={checks.show.repr(device)} cannot be used ({reason}). Pass device='cpu'."
        ) from None
    return torch.device(device)
