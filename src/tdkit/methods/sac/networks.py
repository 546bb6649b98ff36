"""What the option `network` means for SAC."""

import copy
import dataclasses
import math
from typing import Any

import numpy as np

from tdkit.neural.minibatch.choice import CNN, Head, NetworkDesign
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import HEAD_GAIN
from tdkit.neural.network import modules_in

_BESIDE_A_MODULE = (64, 64)
"""The critics' hidden sizes, if only the actor is given."""


def actor_and_critics(
    options: dict[str, Any], shape: tuple[int, ...], actions: int
) -> tuple[BatchNetwork, BatchNetwork, BatchNetwork]:
    """For states whose inputs have this shape, and actions of this length."""
    network, random = options["network"], np.random.default_rng(options["seed"])
    modules = modules_in(network)
    design = NetworkDesign(
        network=modules[0] if modules else network,
        shape=shape,
        rows=options["batch_size"],
        device=options["device"],
    )
    (actor,) = design.make([Head(2 * actions, HEAD_GAIN)], random)
    design = dataclasses.replace(
        design, shape=(math.prod(shape) + actions,), layer_norm=options["layer_norm"], input_slopes=True
    )
    critics: list[Any]
    if network == CNN:
        from tdkit.neural.minibatch.image_critic import ImageCritic

        critics = [ImageCritic(shape, actions, HEAD_GAIN, random) for _ in range(2)]
    elif len(modules) == 2:
        critics = [modules[1], _shuffled(modules[1], random)]
    else:
        critics = [_BESIDE_A_MODULE if modules else network] * 2
    first, second = (
        dataclasses.replace(design, network=critic).make([Head(1, HEAD_GAIN)], random)[0]
        for critic in critics
    )
    return actor, first, second


def _shuffled(module: Any, random: np.random.Generator) -> Any:
    """A copy that starts elsewhere, with weights of the same sizes. An exact copy would never differ."""
    other = copy.deepcopy(module)
    for parameter in other.parameters():
        if parameter.requires_grad:
            entries = parameter.detach().flatten()[random.permutation(parameter.numel())]
            parameter.detach().copy_(entries.reshape(parameter.shape))
    return other
