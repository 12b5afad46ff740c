"""The network of `gastric`: the first stages of a ResNet, a light decoder, and a head for each role.

It is written out here, with the usual names for its weights, since importing a model zoo takes longer than
classifying a biopsy.
"""

from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.description import TrunkSpec
from napari_hcrf.models.network import Network, conv_norm, standardise

_DECODER_WIDTH = 64


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = conv_norm(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_norm(outputs, outputs, 3)
        self.downsample = nn.Sequential(*conv_norm(inputs, outputs, 1, 2)) if stride == 2 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return change.add_(self.downsample(features)).relu_()


class Trunk(Network):
    def __init__(self, spec: TrunkSpec) -> None:
        super().__init__()
        self.roles, self.enlarge = spec.roles, spec.enlarge
        self.conv1, self.bn1 = conv_norm(3, 64, 7, 2)
        widths = [64 << stage for stage in range(len(spec.blocks))]
        self.stages = nn.ModuleList(
            nn.Sequential(Block(max(width // 2, 64), width), *(Block(width, width) for _ in range(count - 1)))
            for width, count in zip(widths, spec.blocks, strict=True)
        )
        merged = widths[::-1][: spec.decoder_stages]
        self.laterals = nn.ModuleList(nn.Sequential(*conv_norm(width, _DECODER_WIDTH, 1)) for width in merged)
        head_size = 3 if len(merged) > 1 else 1
        self.heads = nn.Sequential(
            *conv_norm(_DECODER_WIDTH, _DECODER_WIDTH, head_size),
            nn.ReLU(inplace=True),
            nn.Conv2d(_DECODER_WIDTH, len(self.roles), 1),
        )

        strides = [4 << stage for stage in range(len(widths))]
        reach = 5 + sum(2 * count * stride for count, stride in zip(spec.blocks, strides, strict=True))
        reach -= sum(strides[1:]) // 2  # a stage's first convolution works at the stride before it
        decoded = strides[-len(merged) :]
        reach += sum(decoded) + decoded[0] * (head_size // 2)
        self.stride_px = strides[-1] // self.enlarge
        self.reach_px = -(-reach // self.enlarge) + self.enlarge - 1

    def forward(self, pixels: Tensor) -> Tensor:
        return self.heads(self.features(pixels))

    def features(self, pixels: Tensor) -> Tensor:
        features = standardise(pixels)
        if self.enlarge > 1:
            features = functional.interpolate(features, scale_factor=self.enlarge, mode="bilinear")
        features = functional.max_pool2d(self.bn1(self.conv1(features)), 3, 2, 1).relu()
        stages = []
        for stage in self.stages:
            features = stage(features)
            stages.append(features)
        merged = self.laterals[0](stages.pop())
        for lateral in self.laterals[1:]:
            merged = functional.interpolate(merged, scale_factor=2, mode="bilinear") + lateral(stages.pop())
        return merged.relu()
