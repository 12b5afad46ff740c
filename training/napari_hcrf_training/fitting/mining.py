"""Let the network look over the chips that have no mask.

On benign chips its false alarms show which to draw more often. On abnormal ones, the most suspicious tissue
becomes model-labelled cancer, and the least suspicious part of a slide becomes model-labelled benign, so that
one slide shows both classes in one stain.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.models.network import Network
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.recipe import Schedule

_BLOCK_PX = 8
_MOST_CHIPS = 3000
_HARD_NEGATIVE_GAIN = 8


@dataclass
class Mined:
    interest: np.ndarray
    """For each chip, a factor on its chance of being drawn."""
    model_labels: dict[int, np.ndarray] = field(default_factory=dict)
    """By chip: a `Label` for each block."""

    @classmethod
    def nothing(cls, chips: Chips) -> "Mined":
        """Until the first round, an abnormal field is all cancer, and an abnormal slide is not used."""
        kinds = [chips.item(number).kind for number in range(len(chips))]
        return cls(np.array([float(kind != "abnormal-slide") for kind in kinds]))

    def labels(self, chips: Chips, number: int) -> np.ndarray:
        labels = chips[number][..., 3]
        if number in self.model_labels:
            guess = self.model_labels[number].repeat(_BLOCK_PX, 0).repeat(_BLOCK_PX, 1)
        elif chips.item(number).kind == "abnormal-field":
            guess = np.array(Label.TUMOUR, np.uint8)
        else:
            return labels
        return np.where(labels == Label.UNKNOWN, guess, labels)


def mine(
    network: Network, chips: Chips, schedule: Schedule, mined: Mined, random: np.random.Generator
) -> Mined:
    """A round looks at whole images, in random order, until it has seen enough chips."""
    mined = Mined(mined.interest.copy(), dict(mined.model_labels))
    owners, seen = [], 0
    for owner in random.permutation(len(chips.items)).tolist():
        if not chips.items[owner].mask and chips.of_item(owner) and seen < _MOST_CHIPS:
            owners.append(owner)
            seen += len(chips.of_item(owner))
    logits, tissue = _score(network, chips, [number for owner in owners for number in chips.of_item(owner)])
    ends = np.cumsum([len(chips.of_item(owner)) for owner in owners])[:-1]
    for owner, scores, on_tissue in zip(owners, np.split(logits, ends), np.split(tissue, ends), strict=False):
        item, numbers = chips.items[owner], chips.of_item(owner)
        if item.label != "abnormal":
            alarm = (on_tissue / (1 + np.exp(-scores))).mean((1, 2))
            mined.interest[numbers] = 1 + _HARD_NEGATIVE_GAIN * np.sqrt(alarm)
        elif on_tissue.any():
            cancer = schedule.slide_cancer_share if item.is_slide else schedule.field_cancer_share
            benign = schedule.slide_benign_share if item.is_slide else 0
            low, high = np.quantile(scores[on_tissue], (benign, 1 - cancer))
            guess = np.select([scores >= high, scores < low], [Label.TUMOUR, Label.BENIGN], Label.UNKNOWN)
            mined.model_labels |= dict(zip(numbers, guess.astype(np.uint8), strict=True))
            mined.interest[numbers] = 0.05 + ((guess == Label.TUMOUR) & on_tissue).mean((1, 2))
    return mined


@torch.no_grad()
def _score(network: Network, chips: Chips, numbers: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Pixel log odds, and whether there is tissue, for each block of each chip."""
    device, blocks = next(network.parameters()).device, chips.side // _BLOCK_PX
    logits, tissue = (
        np.zeros((len(numbers), blocks, blocks), np.float32),
        np.zeros((len(numbers), blocks, blocks), bool),
    )
    count = max(1, 2**20 // chips.side**2)
    for start in range(0, len(numbers), count):
        batch = np.stack([chips[number] for number in numbers[start : start + count]])
        with autocast(device):
            found: Tensor = network(torch.from_numpy(batch).to(device).permute(0, 3, 1, 2)[:, :3].float())
        pixel = functional.adaptive_avg_pool2d(found[:, network.roles.index("pixel")].float(), blocks)
        logits[start : start + count] = pixel.clamp(-30, 30).cpu().numpy()
        tissue[start : start + count] = (
            batch[:, _BLOCK_PX // 2 :: _BLOCK_PX, _BLOCK_PX // 2 :: _BLOCK_PX, 3] != Label.GLASS
        )
    return logits, tissue
