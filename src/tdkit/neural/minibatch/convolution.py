"""The default network for images."""

import math

import torch
from torch import Tensor, nn

_CHANNELS = 16, 32  # of the first convolution, and of the rest
_COARSEST = 4  # places along a side, at which convolving stops
_HIDDEN = 64


class Convolutional(nn.Module):
    """3×3 convolutions that each halve the image, then one hidden layer, all with ReLU.

    `sides` is the axis of the height, which the width follows. All other axes are channels.
    """

    def __init__(self, shape: tuple[int, ...], sides: int, outputs: int, head_gain: float, seed: int) -> None:
        super().__init__()
        self.sides, (height, width) = sides, shape[sides : sides + 2]
        channels, layers = math.prod(shape) // (height * width), list[nn.Module]()
        with torch.device("meta"):  # so that torch's global generator is not drawn on
            while max(height, width) > _COARSEST:
                following = _CHANNELS[1] if layers else _CHANNELS[0]
                layers += [nn.Conv2d(channels, following, 3, stride=2, padding=1), nn.ReLU()]
                channels, height, width = following, (height + 1) // 2, (width + 1) // 2
            layers += [nn.Flatten(), nn.Linear(channels * height * width, _HIDDEN), nn.ReLU()]
            layers.append(nn.Linear(_HIDDEN, outputs))
        self.layers = nn.Sequential(*layers).to_empty(device="cpu")
        generator = torch.Generator().manual_seed(seed)
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.orthogonal_(
                    layer.weight, head_gain if layer is layers[-1] else math.sqrt(2), generator
                )
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        planes = images.movedim((self.sides + 1, self.sides + 2), (-2, -1))
        outputs: Tensor = self.layers(planes.reshape(len(images), -1, *planes.shape[-2:]))
        return outputs
