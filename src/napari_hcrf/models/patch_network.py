"""The papers' patch networks and classifier: frozen ImageNet features under three dense layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.backbones import FEATURES, frozen_backbone
from napari_hcrf.models.description import PatchSpec
from napari_hcrf.models.network import Network

_BATCH_PIXELS = {"cpu": 400_000}
_BATCH_PIXELS_ON_GPU = 8_000_000


class PatchNetwork(Network):
    blocky = True
    reach_px = 0

    def __init__(self, spec: PatchSpec, side_px: int) -> None:
        super().__init__()
        self.roles, self.stride_px, self.input_px = spec.roles, side_px, spec.input_px
        self.frozen = frozen_backbone(spec.backbone)
        self.head = nn.Sequential(
            nn.BatchNorm1d(FEATURES[spec.backbone], affine=False),
            nn.Linear(FEATURES[spec.backbone], spec.bottleneck),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(spec.bottleneck, spec.bottleneck // 4 + 1),
            nn.ReLU(),
            nn.Linear(spec.bottleneck // 4 + 1, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        rows, columns = (size // self.stride_px for size in pixels.shape[-2:])
        return self.head(self.features(self.cut(pixels))).reshape(len(pixels), 1, rows, columns)

    def cut(self, pixels: Tensor) -> Tensor:
        """The patches of a batch of images, image by image and row by row."""
        side = self.stride_px
        return pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)

    @torch.no_grad()
    def features(self, patches: Tensor) -> Tensor:
        self.frozen.eval()
        mean = patches.new_tensor([123.7, 116.3, 103.5])[:, None, None]
        spread = patches.new_tensor([58.4, 57.1, 57.4])[:, None, None]
        found = []
        budget = _BATCH_PIXELS.get(patches.device.type, _BATCH_PIXELS_ON_GPU)
        for batch in patches.split(max(1, budget // self.input_px**2)):
            batch = ((batch - mean) / spread).contiguous(memory_format=torch.channels_last)
            if self.input_px != self.stride_px:
                batch = functional.interpolate(batch, self.input_px, mode="bilinear")
            found.append(self.frozen(batch))
        return torch.cat(found)
