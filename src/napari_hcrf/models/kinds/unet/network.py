"""The papers' pixel network."""

from torch import Tensor, nn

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
        skips = [self.down[0](standardise(pixels))]
        for level in self.down[1:]:
            skips.append(level(self.pool(skips[-1])))
        features = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(up(features, skips.pop()))
        return self.head(features)


def _pair(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Conv(inputs, outputs, 3), Conv(outputs, outputs, 3))
