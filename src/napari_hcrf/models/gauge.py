"""The gauge: a small network that tells a pixel's size from the size of the cells in a patch of H&E."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

WEIGHTS = Path(__file__).with_name("gauge.safetensors")
PATCH_PX = 48
PATCH_MPP = 1.84
"""The middle of the sizes that it knows, which reach a quarter and eight times this."""


class Gauge(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        shapes = ((3, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1), (48, 64, 2), (64, 64, 1))
        for before, after, stride in shapes:
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        self.trunk = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, densities: Tensor) -> tuple[Tensor, Tensor]:
        """For each patch, log2 of its pixel size over PATCH_MPP, and the variance of that guess."""
        centred = densities - densities.mean((2, 3), keepdim=True)
        features = self.trunk(centred / (centred.std((1, 2, 3), keepdim=True) + 0.02))
        octaves, spread = self.head(features.mean((2, 3)).float()).float().unbind(1)
        return octaves, nn.functional.softplus(spread) + 0.02


def densities_of(patches: np.ndarray) -> Tensor:
    """(patches, 3, rows, columns) of optical density, from uint8 (patches, rows, columns, 3)."""
    return -((torch.from_numpy(patches).permute(0, 3, 1, 2) + 8.0) / 263).log()


@cache
def shipped_gauge() -> Gauge:
    gauge = Gauge()
    gauge.load_state_dict(load_file(WEIGHTS))
    return gauge.eval()
