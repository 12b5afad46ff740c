"""The papers' patch networks and classifier: frozen ImageNet features under three dense layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.kinds.patch.backbones import FEATURES, frozen_backbone
from napari_hcrf.models.kinds.patch.spec import PatchSpec
from napari_hcrf.models.network import Network, batch_size, cut

_IMAGENET = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]])


class PatchNetwork(Network):
    blocky = True
    reach_px = 0

    def __init__(self, spec: PatchSpec, side_px: int) -> None:
        super().__init__()
        self.roles, self.stride_px, self.input_px = spec.roles, side_px, spec.input_px
        self.most_px = 2**15 * side_px**2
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
        return self.head(self.features(cut(pixels, self.stride_px))).reshape(len(pixels), 1, rows, columns)

    @torch.no_grad()
    def features(self, patches: Tensor) -> Tensor:
        self.frozen.eval()
        mean, spread = _IMAGENET.to(next(self.head.parameters()))[..., None, None]
        found = []
        for batch in patches.split(batch_size(self.input_px, patches.device)):
            batch = ((batch - mean) / spread).contiguous(memory_format=torch.channels_last)
            if self.input_px != self.stride_px:
                batch = functional.interpolate(batch, self.input_px, mode="bilinear")
            found.append(self.frozen(batch))
        return torch.cat(found)
