"""Train the dense layers of a patch network on its frozen features."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.geometry import Box
from napari_hcrf.models.kinds.patch.network import PatchNetwork
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.recipe import Heads

_COPIES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.asarray,
    np.fliplr,
    np.flipud,
    lambda patch: np.rot90(patch, 1),
    lambda patch: np.rot90(patch, 2),
    lambda patch: np.rot90(patch, 3),
)


def share_of(labels: np.ndarray, wanted: tuple[Label, ...], side: int) -> np.ndarray:
    """For each patch of a chip, the share of it that has one of these labels."""
    return np.isin(labels, wanted).reshape(len(labels) // side, side, -1, side).mean((1, 3))


def places(chip: int, counts: np.ndarray) -> np.ndarray:
    """(chip, row, column) of each patch, as many times as `counts` says."""
    rows, columns = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel().astype(int), axis=1)
    return np.column_stack([np.full(len(rows), chip), rows, columns])


def mask_patches(chips: Chips, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Negative and positive patches. One is positive when over half of it is in the mask."""
    negative, positive = [], []
    for number in range(len(chips)):
        labels = chips[number][..., 3]
        negative.append(places(number, share_of(labels, (Label.BENIGN, Label.UNMARKED), side) >= 0.5))
        positive.append(places(number, share_of(labels, (Label.TUMOUR,), side) > 0.5))
    return np.concatenate(negative), np.concatenate(positive)


def fit_head(
    network: PatchNetwork,
    chips: Chips,
    classes: tuple[np.ndarray, np.ndarray],
    settings: Heads,
    seed: int,
    on_step: Callable[[int, int], None],
) -> list[float]:
    """Learn from equally many negative and positive `places`, and give each step's loss."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    count = min(settings.patches // 2, *(len(each) * len(_COPIES) for each in classes))
    if not count:
        raise DataError(
            f"The training images hold patches of one class only for the {network.roles[0]} network."
        )
    drawn = []
    for target, each in enumerate(classes):
        patch, copy = np.divmod(random.choice(len(each) * len(_COPIES), count, replace=False), len(_COPIES))
        drawn += [(*place, which, target) for place, which in zip(each[patch].tolist(), copy, strict=True)]
    drawn.sort()
    features = _features(network, chips, drawn, on_step)
    targets = torch.tensor([[float(row[-1])] for row in drawn], device=features.device)

    optimiser = torch.optim.Adam(network.head.train().parameters(), settings.learning_rate, fused=True)
    losses = []
    for _ in range(settings.epochs):
        for batch in torch.randperm(len(drawn)).tensor_split(max(1, len(drawn) // settings.batch)):
            value = functional.binary_cross_entropy_with_logits(network.head(features[batch]), targets[batch])
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
            losses.append(value.item())
    network.eval()
    return losses


def _features(
    network: PatchNetwork, chips: Chips, drawn: list[tuple], on_step: Callable[[int, int], None]
) -> Tensor:
    side, device = network.stride_px, next(network.parameters()).device
    network.frozen.to(memory_format=torch.channels_last)
    found, done = [], 0
    for number, rows in groupby(drawn, key=lambda row: row[0]):
        pixels = chips[number][..., :3]
        patches = [
            _COPIES[copy](pixels[Box(row, column, row + 1, column + 1).scale(side).slices])
            for _, row, column, copy, _ in rows
        ]
        with autocast(device):
            batch = torch.from_numpy(np.stack(patches)).to(device).permute(0, 3, 1, 2).float()
            found.append(network.features(batch).float())
        done += len(patches)
        on_step(done, len(drawn))
    return torch.cat(found)
