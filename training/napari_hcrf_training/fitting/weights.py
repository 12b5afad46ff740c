"""The weights of the patch networks and of the potentials, chosen on validation data as in the papers."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from napari_hcrf.hcrf.potentials import PATCH_WINDOW, binary, weighted
from napari_hcrf.models.network import Network
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.fitting.heads import share_of

_GRID_STEPS = 20
_ACCURACY_OFFSET = 0.7
_LEAST_WEIGHT = 0.001

Weights = tuple[float, ...]


def potential_weights(accuracies: Sequence[float]) -> Weights:
    """Accuracy minus 0.7. A potential below that keeps a token weight, so that none is ever negative."""
    return tuple(round(max(float(accuracy) - _ACCURACY_OFFSET, _LEAST_WEIGHT), 4) for accuracy in accuracies)


def grid_search(logits: Tensor, truth: Tensor) -> Weights:
    """The weights, in steps of 0.05, under which (networks, patches) log odds get the most patches right.

    The classes count equally. Among equals, the most even weights win.
    """
    grid = [
        (*steps, _GRID_STEPS - sum(steps))
        for steps in itertools.product(range(_GRID_STEPS + 1), repeat=len(logits) - 1)
        if sum(steps) <= _GRID_STEPS
    ]

    def merit(steps: tuple[int, ...]) -> tuple[float, float]:
        right = (weighted(list(logits), steps) > 0) == truth
        return sum(float(right[truth == side].float().mean().nan_to_num()) for side in (False, True)), -max(
            steps
        )

    return tuple(step / _GRID_STEPS for step in max(grid, key=merit))


@torch.no_grad()
def patch_weights(networks: Sequence[Network], chips: Chips, side: int) -> tuple[Weights, Weights]:
    """For the patch-unary and the patch-binary potential. `side` is a patch's, in the chips' pixels."""
    device, shape = next(networks[0].parameters()).device, (chips.side // side,) * 2
    unaries, binaries, truths = [], [], []
    for number in range(len(chips)):
        chip = chips[number]
        pixels = torch.from_numpy(chip).to(device).permute(2, 0, 1)[None, :3].float()
        with autocast(device):
            found = [
                each.on_grid(each(pixels), shape)[0, each.roles.index("patch")].cpu() for each in networks
            ]
        valid = torch.from_numpy(share_of(chip[..., 3], (Label.GLASS,), side) < 1).float()
        known = torch.from_numpy(share_of(chip[..., 3], (Label.GLASS, Label.UNKNOWN), side) < 0.5)
        unaries.append(torch.stack(found)[:, known])
        binaries.append(torch.stack([binary(each, valid, PATCH_WINDOW) for each in found])[:, known])
        truths.append(torch.from_numpy(share_of(chip[..., 3], (Label.TUMOUR,), side) > 0.5)[known])
    return grid_search(torch.cat(unaries, 1), torch.cat(truths)), grid_search(
        torch.cat(binaries, 1), torch.cat(truths)
    )
