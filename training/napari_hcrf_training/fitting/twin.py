"""A trunk's classifier, learnt again from nothing while the rest of the trunk stays as it is."""

from typing import Self

import torch
from torch import Tensor, nn

from napari_hcrf.models.network import Network
from napari_hcrf.models.trunk import Trunk
from napari_hcrf_training.recipe import Schedule


class NewClassifier(Network):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.roles, self.trunk = trunk.roles, trunk.requires_grad_(False)
        self.head = nn.Conv2d(trunk.heads.in_channels, 1, 1, device=trunk.heads.weight.device)

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their statistics."""
        return super().train(False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.trunk.over_squares(self._logits, pixels)

    def _logits(self, pixels: Tensor) -> Tensor:
        _, neck = self.trunk.features(pixels)
        return torch.cat([self.trunk.heads(neck)[:, :-1], self.head(neck)], 1)

    @torch.no_grad()
    def install(self) -> None:
        for name, learnt in self.head.named_parameters():
            self.trunk.heads.get_parameter(name)[-1:] = learnt


def for_one_layer(schedule: Schedule) -> Schedule:
    """The trunk no longer changes, so one round of mining says all that it will."""
    changes = {"steps": min(schedule.steps, 400), "learning_rate": 0.02}
    return schedule.model_copy(update=changes | {"mining_rounds": min(schedule.mining_rounds, 1)})
