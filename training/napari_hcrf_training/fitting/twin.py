"""A trunk's classifier, learnt again from nothing while the rest of the trunk stays as it is."""

from typing import Self

import torch
from torch import Tensor, nn

from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf.models.network import Network
from napari_hcrf_training.recipe import Schedule


class NewClassifier(Network):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.roles, self.trunk = trunk.roles, trunk.requires_grad_(False)
        self._rows = [row for row, role in enumerate(trunk.roles) if role.endswith("classifier")]
        self.head = nn.Conv2d(trunk.heads.in_channels, len(self._rows), 1, device=trunk.heads.weight.device)

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their statistics."""
        return super().train(False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.trunk.over_squares(self._logits, pixels)

    def _logits(self, pixels: Tensor) -> Tensor:
        _, neck = self.trunk.features(pixels)
        logits = self.trunk.heads(neck)
        logits[:, self._rows] = self.head(neck)
        return logits

    @torch.no_grad()
    def install(self) -> None:
        for name, learnt in self.head.named_parameters():
            self.trunk.heads.get_parameter(name)[self._rows] = learnt


def for_one_layer(schedule: Schedule) -> Schedule:
    """A short schedule for the head alone. The trunk no longer changes, so one round of mining is enough."""
    changes = {"steps": min(schedule.steps, 400), "learning_rate": 0.02, "wide_share": 0}
    return schedule.model_copy(update=changes | {"mining_rounds": min(schedule.mining_rounds, 1)})
