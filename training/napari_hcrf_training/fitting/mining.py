"""Let the network look over the chips that have no mask.

On benign chips its false alarms show which to draw more often. On abnormal ones, the most suspicious tissue
becomes model-labelled cancer, and the least suspicious part of a slide becomes model-labelled benign, so that
one slide shows both classes in one stain.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage, special
from torch.nn import functional

from napari_hcrf.models.network import Network
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.recipe import Schedule

_BLOCK_PX = 8
_MOST_CHIPS = 3000
_HARD_NEGATIVE_GAIN = 8
_ACELLULAR_DENSITY = 0.08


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
    looks = _look(network, chips, [number for owner in owners for number in chips.of_item(owner)])
    ends = np.cumsum([len(chips.of_item(owner)) for owner in owners])[:-1]
    for owner, (logits, green, tissue) in zip(owners, np.split(looks, ends, axis=1), strict=False):
        item, numbers, on_tissue = chips.items[owner], chips.of_item(owner), tissue > 0.5
        if item.label != "abnormal":
            alarm = (on_tissue * special.expit(logits)).mean((1, 2))
            mined.interest[numbers] = 1 + _HARD_NEGATIVE_GAIN * np.sqrt(alarm)
        elif on_tissue.any():
            if item.is_slide:
                guess = _label_slide(logits, green, on_tissue, schedule)
            else:
                cut = np.quantile(logits[on_tissue], 1 - schedule.field_cancer_share)
                guess = np.where(logits >= cut, Label.TUMOUR, Label.UNKNOWN)
            mined.model_labels |= dict(zip(numbers, guess.astype(np.uint8), strict=True))
            mined.interest[numbers] = 0.08 + ((guess == Label.TUMOUR) & on_tissue).mean((1, 2))
    return mined


def _label_slide(
    logits: np.ndarray, green: np.ndarray, on_tissue: np.ndarray, schedule: Schedule
) -> np.ndarray:
    """Carcinoma is cellular, so only the denser half of the tissue may be taken for it.

    Left to itself the network drifts to calling fat cancer, as resections have much of it and biopsies none.
    """
    density = ndimage.uniform_filter(np.log(np.quantile(green, 0.98) / green.clip(1)), (1, 3, 3))
    is_dense = on_tissue & (density >= np.median(density[on_tissue]))
    high = np.quantile(logits[is_dense], 1 - schedule.slide_cancer_share)
    low = np.quantile(logits[on_tissue], schedule.slide_benign_share)
    is_benign = (logits < low) | (density < _ACELLULAR_DENSITY)
    return np.select([is_benign, is_dense & (logits >= high)], [Label.BENIGN, Label.TUMOUR], Label.UNKNOWN)


@torch.no_grad()
def _look(network: Network, chips: Chips, numbers: list[int]) -> np.ndarray:
    """Pixel log odds, mean green and share of tissue, as (3, chips, rows of blocks, columns of blocks)."""
    device, blocks = next(network.parameters()).device, chips.side // _BLOCK_PX
    looks = np.zeros((3, len(numbers), blocks, blocks), np.float32)
    count = max(1, 2**19 // chips.side**2)
    for start in range(0, len(numbers), count):
        batch = np.stack([chips[number] for number in numbers[start : start + count]])
        planes = torch.from_numpy(batch).to(device).permute(0, 3, 1, 2)
        with autocast(device):
            logits = network(planes[:, :3].float())[:, network.roles.index("pixel")]
        for look, plane in zip(looks, (logits, planes[:, 1], planes[:, 3] != Label.GLASS), strict=True):
            look[start : start + count] = functional.adaptive_avg_pool2d(plane.float(), blocks).cpu().numpy()
    return looks
