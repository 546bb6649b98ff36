"""The default network for the value of an action in an image."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tdkit.neural.minibatch.choice import sides
from tdkit.neural.minibatch.convolution import Convolutional

_WIDTH = 64


class ImageCritic(nn.Module):
    """A row of inputs is an image's pixels and then an action, which joins once the image is convolved."""

    def __init__(
        self, shape: tuple[int, ...], actions: int, head_gain: float, random: np.random.Generator
    ) -> None:
        super().__init__()
        seed = int(random.integers(2**63))
        self.shape, self.trunk = shape, Convolutional(shape, sides(shape), _WIDTH, 1.0, seed)
        blank: Any = nn.utils.skip_init
        self.hidden = blank(nn.Linear, _WIDTH + actions, _WIDTH)
        self.head = blank(nn.Linear, _WIDTH, 1)
        generator = torch.Generator().manual_seed(int(random.integers(2**63)))
        for layer, gain in ((self.hidden, math.sqrt(2)), (self.head, head_gain)):
            nn.init.orthogonal_(layer.weight, gain, generator)
            nn.init.zeros_(layer.bias)

    def forward(self, pairs: Tensor) -> Tensor:
        pixels = math.prod(self.shape)
        images = pairs[:, :pixels].detach().reshape(-1, *self.shape)  # only the action's slopes are wanted
        joined = torch.cat([self.trunk(images), pairs[:, pixels:]], dim=1)
        values: Tensor = self.head(self.hidden(joined).relu())
        return values
