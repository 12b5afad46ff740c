"""Fit a patch network: only its dense layers learn, on the frozen backbone's features."""

import numpy as np
import torch

from napari_hcrf.files import replacing
from napari_hcrf.models.kinds.patch.network import PatchNetwork
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.fitting.attention import classifier_patches, separate
from napari_hcrf_training.fitting.heads import fit_head, mask_patches
from napari_hcrf_training.fitting.kinds.fitter import Fitter
from napari_hcrf_training.fitting.ranges import measure_ranges

_RANGE_CHIPS = 32


class PatchFitter(Fitter[PatchNetwork]):
    def train_patch_network(self) -> None:
        if "patch" in self.network.roles:
            chips = self.hcrf_chips()
            self._train_head(chips, mask_patches(chips, self.network.stride_px))

    def train_classifier(self) -> None:
        if "classifier" in self.network.roles:
            stages = self.stages
            _, items = separate(stages.usable(self.scale, "train"))
            chips = stages.chips(self.scale, items)
            hcrf = stages.settings() if stages.recipe.attention else None
            self._train_head(chips, classifier_patches(chips, self.network.stride_px, hcrf, stages.bars))

    def _train_head(self, chips: Chips, classes: tuple[np.ndarray, np.ndarray]) -> None:
        network, recipe = self.network, self.stages.recipe
        if not self.checkpoint.exists():
            with self.stages.bars(self.name) as show:
                losses = fit_head(network, chips, classes, recipe.heads, recipe.seed, show)
            with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
                torch.save((network.head.state_dict(), losses), file)
        weights, self.stages.losses[self.name] = torch.load(self.checkpoint, "cpu", weights_only=True)
        network.head.load_state_dict(weights)
        device = next(network.parameters()).device
        spread = np.linspace(0, len(chips) - 1, min(len(chips), _RANGE_CHIPS)).astype(int)
        pixels = (torch.tensor(chips[number][..., :3], device=device) for number in spread)
        measure_ranges(network.eval(), [each.permute(2, 0, 1)[None].float() for each in pixels])
