"""What the option `network` means for a method that learns from batches."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from tdkit.core import checks
from tdkit.neural import require_torch
from tdkit.neural.minibatch.activations import Activation, Relu
from tdkit.neural.minibatch.layer_norm import NormalisedPerceptron
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.perceptron import BatchPerceptron
from tdkit.neural.network import checked_network, modules_in

CNN = "cnn"
_SMALLEST_IMAGE = 16  # pixels a side. A smaller grid gains little from convolving.


def checked_batch_network(name: str, value: Any) -> Any:
    """Hidden sizes, "cnn", a module or a pair of modules."""
    return checks.choice(name, value, [CNN]) if isinstance(value, str) else checked_network(name, value)


def sides(shape: tuple[int, ...]) -> int:
    """The axis of an image's height: the first of the two neighbours that span the most."""
    return max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))


def is_image(space: Any) -> bool:
    """A Box of uint8 with a height and a width. Channels come first or last, and frames may be stacked."""
    if not isinstance(space, Box) or space.dtype != np.uint8 or len(space.shape) < 2:
        return False
    return bool(min(space.shape[sides(space.shape) :][:2]) >= _SMALLEST_IMAGE and space.high.min() > 0)


def settled_network(options: dict[str, Any], given: dict[str, Any], space: Any) -> Any:
    """The option's value, once the observation space is known: by default, images are convolved."""
    image = options.get("features") is None and is_image(space)
    if options["network"] == CNN and not image:
        raise ValueError(
            f"network='cnn' needs images and no features: a Box of uint8, at least {_SMALLEST_IMAGE} pixels "
            f"a side, not {checks.show.repr(space)}"
        )
    return CNN if image and "network" not in given else options["network"]


def uses_torch(network: Any) -> bool:
    return network == CNN or bool(modules_in(network))


def working_with(network: Any, threads: int = 1) -> AbstractContextManager[None]:
    """Use networks only within this. For torch, it fixes the threads and turns gradients on."""
    if not uses_torch(network):
        return nullcontext()
    require_torch("A convolutional network, the default for images in place of network=(64, 64),")
    from tdkit.neural.modules import steady

    return steady(threads)


class Head(NamedTuple):
    """What is wanted of one network."""

    outputs: int
    gain: float = 1.0
    """The length of the last layer's first weights, unless the network is the user's."""


@dataclass(frozen=True, kw_only=True)
class NetworkDesign:
    """How to make a method's networks."""

    network: Any
    """The option. With more heads than modules, the rest get copies of the first."""
    shape: tuple[int, ...]
    """Of one row of inputs."""
    rows: int
    activation: type[Activation] = Relu
    layer_norm: bool = False
    epsilon: float = 1e-8
    """Adam's."""
    device: str | None = None
    input_slopes: bool = False
    """Will `input_slopes` be called?"""

    def make(self, heads: Sequence[Head], random: np.random.Generator) -> list[BatchNetwork]:
        """A network for each head."""
        if uses_torch(self.network):
            with working_with(self.network):
                return self._of_modules(heads, random)
        if self.device not in (None, "cpu"):
            require_torch(f"device={self.device!r}")
            from tdkit.neural.minibatch.module import checked_device

            checked_device(self.device)
        return [self._perceptron(head, random) for head in heads]

    def _perceptron(self, head: Head, random: np.random.Generator) -> BatchNetwork:
        kind = NormalisedPerceptron if self.layer_norm else BatchPerceptron
        sizes = (math.prod(self.shape), *self.network, head.outputs)
        perceptron = kind.zeros(sizes, self.rows, self.activation(), self.epsilon)
        perceptron.draw(random, math.sqrt(2), head.gain)
        return perceptron

    def _of_modules(self, heads: Sequence[Head], random: np.random.Generator) -> list[BatchNetwork]:
        from tdkit.neural.minibatch import module
        from tdkit.neural.minibatch.convolution import Convolutional

        modules = list(modules_in(self.network))
        if len(modules) > len(heads):
            raise ValueError(f"network must be one module here, not {len(modules)}")
        if self.network == CNN:
            for head in heads:
                seed = int(random.integers(2**63))
                modules.append(Convolutional(self.shape, sides(self.shape), head.outputs, head.gain, seed))
        if self.device is not None:
            modules = [each.to(module.checked_device(self.device)) for each in modules]
        outputs = [head.outputs for head in heads]
        return module.networks_of(modules, self.shape, outputs, self.rows, self.epsilon, self.input_slopes)
