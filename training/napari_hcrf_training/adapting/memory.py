"""Feature vectors of single sites in the training data. They stand in for that data when a model adapts."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from napari_hcrf.errors import ModelError
from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.fitting.sampling import Batch

MEMORY_FILE = "memory.safetensors"
SITES = 4000

_BATCHES = 20


@torch.no_grad()
def site_features(trunk: Trunk, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """What an adapter sees, and the log odds before any adapter, as (batch, rows, columns, values)."""
    with autocast(pixels.device):
        features = trunk.site_features(pixels)
        logits = trunk.heads(features[:, -trunk.heads.in_channels :])
    return features.permute(0, 2, 3, 1), logits.permute(0, 2, 3, 1).float()


def remember(trunk: Trunk, examples: Callable[[int], Iterator[Batch]]) -> Tensor:
    """Sites that look like cancer are drawn more often, as they are the ones that must not be forgotten."""
    drawn = []
    for batch in examples(_BATCHES):
        features, logits = (each.flatten(0, 2) for each in site_features(trunk, batch.pixels))
        chances = 0.5 + logits[:, 0].sigmoid()
        drawn.append(features[chances.multinomial(min(SITES // _BATCHES, len(chances)))].half().cpu())
    return torch.cat(drawn)


def save_memories(memories: dict[str, Tensor], folder: Path) -> None:
    if memories:
        (folder / MEMORY_FILE).write_bytes(save(memories))


def load_memories(folder: Path) -> dict[str, Tensor]:
    """By the name of the scale."""
    if not (folder / MEMORY_FILE).is_file():
        raise ModelError(
            f"The model {folder.name} cannot be adapted. Start from gastric, or one made like it."
        )
    try:
        return load_file(folder / MEMORY_FILE)
    except SafetensorError as error:
        raise ModelError(f"{folder / MEMORY_FILE} is damaged.") from error
