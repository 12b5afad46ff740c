"""The units that networks are built from, so that `int8` can stand in for each one.

Their buffers are for int8, and are 0 until training measures them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

PIXEL_MEAN, PIXEL_SPREAD = 118, 58
"""About those of ImageNet, which the first layers start from."""
RANGES = (".peak", ".input_mean")
"""How the names of those buffers end."""


def standardise(pixels: Tensor) -> Tensor:
    return (pixels - float(PIXEL_MEAN)) * (1 / PIXEL_SPREAD)


class Conv(nn.Module):
    """Convolution, batch norm or a bias, an optional residual, and ReLU. A stem takes pixels, and max-pools.

    `gives_float` says that what follows cannot work in int8.
    """

    peak: Tensor
    input_mean: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        *,
        relu: bool = True,
        norm: bool = True,
        stem: bool = False,
        gives_float: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=not norm)
        self.norm = nn.BatchNorm2d(outputs) if norm else nn.Identity()
        self.relu, self.stem, self.gives_float = relu, stem, gives_float
        self.register_buffer("peak", torch.zeros(()))
        self.register_buffer("input_mean", torch.zeros(inputs))

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.stem:
            return functional.max_pool2d(self.norm(self.conv(standardise(features))), 3, 2, 1).relu()
        features = self.norm(self.conv(features))
        if residual is not None:
            features = features.add_(residual)
        return features.relu_() if self.relu else features


class Up(nn.ConvTranspose2d):
    """Twice the resolution and half the channels, set beside the features that skipped the way down."""

    peak: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__(2 * outputs, outputs, 2, 2)
        self.register_buffer("peak", torch.zeros(()))

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:  # type: ignore[override]
        return torch.cat([skip, super().forward(features)], dim=1)
