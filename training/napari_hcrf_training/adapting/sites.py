"""Corrected pixels as a table of sites: their features, the model's log odds, and what a person said."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf_training.adapting.memory import site_features
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label

_MOST_VIEWS = 240
_MOST_SITES = 120_000
_VIEWS = ((0, False), (1, True), (2, False), (3, True))
"""Quarter turns, and whether to mirror."""


class Sites(NamedTuple):
    features: Tensor
    logits: Tensor
    """(sites, roles), before any adapter."""
    tumour: Tensor
    """The share of each site that is marked as tumour."""
    in_cancer_field: Tensor
    owners: Tensor
    """The number of each site's item."""

    def where(self, chosen: Tensor) -> "Sites":
        return Sites(*(column[chosen] for column in self))


def collect(trunk: Trunk, chips: Chips) -> Iterator[Sites]:
    """Sites for each view of each chip. With many chips, each is seen from fewer sides."""
    device, views = next(trunk.parameters()).device, _VIEWS[: max(1, _MOST_VIEWS // max(len(chips), 1))]
    for number in range(len(chips)):
        chip = torch.from_numpy(chips[number]).to(device).permute(2, 0, 1)
        seen = torch.stack(
            [(chip.flip(-1) if mirror else chip).rot90(turns, (1, 2)) for turns, mirror in views]
        )
        features, logits = site_features(trunk, seen[:, :3].float())
        labels = seen[:, 3:]
        tumour, known = (
            functional.adaptive_avg_pool2d(mask.float(), features.shape[1]).flatten()
            for mask in (labels == Label.TUMOUR, (labels != Label.UNKNOWN) & (labels != Label.GLASS))
        )
        sites = Sites(
            features.flatten(0, 2).half(),
            logits.flatten(0, 2),
            tumour / known.clamp_min(1e-6),
            torch.full_like(known, chips.item(number).label == "abnormal", dtype=torch.bool),
            torch.full_like(known, chips.owners[number], dtype=torch.long),
        )
        chosen = (known >= 0.5).nonzero()[:, 0]
        yield sites.where(chosen[torch.randperm(len(chosen))[: max(1, _MOST_SITES // len(chips))]])


def joined(parts: Sequence[Sites]) -> Sites:
    return Sites(*map(torch.cat, zip(*parts, strict=True)))
