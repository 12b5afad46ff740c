"""The papers' pixel network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.description import UNetSpec
from napari_hcrf.models.layers import Conv, standardise
from napari_hcrf.models.network import Network


class UNet(Network):
    def __init__(self, spec: UNetSpec) -> None:
        super().__init__()
        self.roles = spec.roles
        widths = [spec.width << level for level in range(spec.depth + 1)]
        self.down = nn.ModuleList(_pair(*sizes) for sizes in zip([3, *widths], widths, strict=False))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(_pair(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(spec.width, 1, 1)
        self.stride_px = 1 << spec.depth
        self.reach_px = 7 * self.stride_px - 5

    def forward(self, pixels: Tensor) -> Tensor:
        skips = [self.down[0](standardise(pixels))]
        for level in self.down[1:]:
            skips.append(level(functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([skips.pop(), up(features)], dim=1))
        return self.head(features)


def _pair(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Conv(inputs, outputs, 3), Conv(outputs, outputs, 3))
