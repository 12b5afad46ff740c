"""Fit a U-Net, from random weights."""

from collections.abc import Sequence

from napari_hcrf.models.kinds.unet.network import UNet
from napari_hcrf_training.fitting.kinds.dense import DenseFitter


class UNetFitter(DenseFitter[UNet]):
    def train_convolutions(self, folds: Sequence[UNet]) -> None:
        self.train_on_crops()
