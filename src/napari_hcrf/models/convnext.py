"""The layers of ConvNeXt-T (Liu et al., A ConvNet for the 2020s), for a trunk. Features are channels last."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.layers import standardise

WIDTH = 96


def normalised(features: Tensor) -> Tensor:
    """Each site of (batch, channels, rows, columns), with mean 0 and variance 1 over its channels."""
    return functional.layer_norm(features.permute(0, 2, 3, 1), features.shape[1:2]).permute(0, 3, 1, 2)


class ChannelNorm(nn.LayerNorm):
    """Normalises each site of (batch, channels, rows, columns) over its channels."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Stem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, WIDTH, 4, 4), ChannelNorm(WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.norm(self.conv(standardise(pixels)))


class Mlp(nn.Module):
    """Two dense layers on the last axis, whose output is scaled channel by channel.

    The buffers are for int8: the peak and the means of the hidden values, and those of the input's channels.
    """

    peak: Tensor
    hidden_mean: Tensor
    input_peak: Tensor
    input_mean: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.gain = nn.Parameter(torch.full((width,), 0.1))
        for name, shape in (
            ("peak", ()),
            ("hidden_mean", 4 * width),
            ("input_peak", width),
            ("input_mean", width),
        ):
            self.register_buffer(name, torch.zeros(shape))

    def scaled_narrow(self) -> tuple[Tensor, Tensor]:
        """The second layer's weight and bias, with the gain taken in."""
        return self.narrow.weight * self.gain[:, None], self.narrow.bias * self.gain

    def forward(self, sites: Tensor) -> Tensor:
        return functional.linear(functional.gelu(self.widen(sites)), *self.scaled_narrow())


class ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm, self.mlp = nn.LayerNorm(width, eps=1e-6), Mlp(width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mlp(self.norm(self.mix(features).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class Stage(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        halving = () if width == WIDTH else (ChannelNorm(width // 2), nn.Conv2d(width // 2, width, 2, 2))
        self.downsample = nn.Sequential(*halving)
        self.blocks = nn.Sequential(*(ConvNextBlock(width) for _ in range(blocks)))

    def forward(self, features: Tensor) -> Tensor:
        return self.blocks(self.downsample(features))
