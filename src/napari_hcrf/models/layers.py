"""The unit that trunks are built from, so that `int8` can stand in for each one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PIXEL_MEAN, PIXEL_SPREAD = 118, 58
"""About those of ImageNet, which the first layers start from."""


def standardise(pixels: Tensor) -> Tensor:
    return (pixels - PIXEL_MEAN) * (1 / PIXEL_SPREAD)


class Conv(nn.Module):
    """Convolution, batch norm, an optional residual, and ReLU. A stem takes pixels, and max-pools."""

    peak: Tensor
    input_mean: Tensor

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, *, relu: bool = True, stem: bool = False
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu, self.stem = relu, stem
        # For int8, and 0 until training measures them: the largest output, and each channel's mean input.
        self.register_buffer("peak", torch.zeros(()))
        self.register_buffer("input_mean", torch.zeros(inputs))

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.stem:
            return functional.max_pool2d(self.norm(self.conv(standardise(features))), 3, 2, 1).relu()
        features = self.norm(self.conv(features))
        if residual is not None:
            features = features.add_(residual)
        return features.relu_() if self.relu else features
