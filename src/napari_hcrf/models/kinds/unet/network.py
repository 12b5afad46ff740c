"""The papers' pixel network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.int8 import as_float
from napari_hcrf.models.kinds.unet.spec import UNetSpec
from napari_hcrf.models.layers import Conv, Up, standardise
from napari_hcrf.models.network import Network


class UNet(Network):
    def __init__(self, spec: UNetSpec) -> None:
        super().__init__()
        self.roles = spec.roles
        widths = [spec.width << level for level in range(spec.depth + 1)]
        self.down = nn.ModuleList(_pair(*sizes) for sizes in zip([3, *widths], widths, strict=False))
        self.pool = nn.MaxPool2d(2)
        self.up = nn.ModuleList(Up(width) for width in widths[-2::-1])
        self.merge = nn.ModuleList(_pair(2 * width, width) for width in widths[-2::-1])
        self.head = Conv(spec.width, 1, 1, relu=False, norm=False, gives_float=True)
        self.stride_px = 1 << spec.depth
        self.reach_px = 7 * self.stride_px - 5
        self.most_px = 2**27 // spec.width

    def forward(self, pixels: Tensor) -> Tensor:
        skips = self._levels(pixels)
        features = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(up(features, skips.pop()))
        return self.head(features)

    def site_features(self, pixels: Tensor) -> Tensor:
        """Every level of the way down, at the resolution of the last but one."""
        levels = [as_float(level) for level in self._levels(pixels)]
        return torch.cat(
            [functional.interpolate(each, levels[-2].shape[2:], mode="area") for each in levels], 1
        )

    def _levels(self, pixels: Tensor) -> list[Tensor]:
        levels = [self.down[0](standardise(pixels))]
        for level in self.down[1:]:
            levels.append(level(self.pool(levels[-1])))
        return levels


def _pair(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Conv(inputs, outputs, 3), Conv(outputs, outputs, 3))
