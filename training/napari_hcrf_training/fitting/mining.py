"""Let the network look over the chips that have no mask.

On benign chips its false alarms show which to draw more often. On abnormal ones, the most suspicious tissue
becomes model-labelled cancer, and the least suspicious part of a slide becomes model-labelled benign, so that
one slide shows both classes in one stain.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage, special
from torch.nn import functional

from napari_hcrf.models.network import Network
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.fitting.compute import autocast
from napari_hcrf_training.recipe import Schedule

PLACE_PX = 32
"""Side of the squares that false alarms are noted on."""

_BLOCK_PX = 8
_ALARM_GAIN = 12
_TUMOUR_SHARE = 0.75
_CELLULAR_DENSITY = 0.35
_ACELLULAR_DENSITY = 0.08


@dataclass
class Mined:
    interest: np.ndarray
    """(chips, rows, columns) of places: a factor on the chance that a crop is centred there."""
    alarms: np.ndarray
    """For the same places: the probability of cancer that the network lately gave to benign tissue."""
    model_labels: dict[int, np.ndarray] = field(default_factory=dict)
    """By chip: a `Label` for each block."""

    @classmethod
    def nothing(cls, chips: Chips) -> "Mined":
        """Until the first round, an abnormal field is all cancer, and an abnormal slide is not used."""
        interest = np.ones((len(chips), *(chips.side // PLACE_PX,) * 2), np.float32)
        for owner, item in enumerate(chips.items):
            numbers = chips.of_item(owner)
            if item.kind == "abnormal-slide":
                interest[numbers] = 0
            elif item.kind == "reviewed" and item.label == "abnormal" and numbers:
                interest[numbers] = _balanced(np.stack([at_places(chips[each][..., 3]) for each in numbers]))
            elif item.kind == "normal" and item.is_slide and numbers:
                interest[numbers] = [_cellularity(chips[each]) for each in numbers]
        return cls(interest, np.zeros_like(interest))

    @cached_property
    def chances(self) -> np.ndarray:
        return self.interest + _ALARM_GAIN * self.alarms

    def labels(self, chips: Chips, number: int, labels: np.ndarray) -> np.ndarray:
        """A chip's labels, with what is unknown filled in by the model's."""
        if number in self.model_labels:
            guess = self.model_labels[number].repeat(_BLOCK_PX, 0).repeat(_BLOCK_PX, 1)
        elif chips.item(number).kind == "abnormal-field":
            guess = np.array(Label.TUMOUR, np.uint8)
        else:
            return labels
        return np.where(labels == Label.UNKNOWN, guess, labels)


def at_places(labels: np.ndarray) -> np.ndarray:
    """A chip's label at the centre of each place."""
    return labels[PLACE_PX // 2 :: PLACE_PX, PLACE_PX // 2 :: PLACE_PX]


def _cellularity(chip: np.ndarray) -> np.ndarray:
    """Interest that favours mucosa over fat and muscle, by the red light that nuclei absorb."""
    density = np.log(240 / chip[None, ::_BLOCK_PX, ::_BLOCK_PX, 0].clip(1))
    return (_on_places(density)[0] / _CELLULAR_DENSITY).clip(0.15, 1)


def _balanced(labels: np.ndarray) -> np.ndarray:
    """Interest under which a slide's few outlined foci are drawn more often than all its benign outlines."""
    tumour, benign = labels == Label.TUMOUR, labels == Label.BENIGN
    shares = _TUMOUR_SHARE * tumour / max(tumour.sum(), 1) + (1 - _TUMOUR_SHARE) * benign / max(
        benign.sum(), 1
    )
    return shares * labels.size


def mine(
    network: Network, chips: Chips, schedule: Schedule, mined: Mined, random: np.random.Generator
) -> Mined:
    """One round, over some of the benign chips and some of the abnormal images. Old alarms fade by half."""
    mined = Mined(mined.interest.copy(), mined.alarms / 2, dict(mined.model_labels))
    _note_false_alarms(network, chips, schedule, mined, random)
    _label_abnormal(network, chips, schedule, mined, random)
    return mined


def _note_false_alarms(
    network: Network, chips: Chips, schedule: Schedule, mined: Mined, random: np.random.Generator
) -> None:
    """Small slides and cellular tissue are looked at first."""
    sizes = np.bincount(chips.owners)[chips.owners]
    benign = np.flatnonzero(np.array([item.label != "abnormal" for item in chips.items])[chips.owners])
    is_slide = np.array([item.is_slide for item in chips.items])[chips.owners]
    chances = np.where(is_slide, sizes**-0.5 * mined.interest.mean((1, 2)), 0.004)[benign]
    order = np.argsort(random.exponential(size=len(benign)) / chances)
    numbers = np.sort(benign[order[: schedule.mining_chips]])
    first, last, _, tissue = _look(network, chips, numbers.tolist())
    is_normal = np.array([chips.item(number).label == "normal" for number in numbers], bool)
    logits = np.where(is_normal[:, None, None], np.maximum(first, last), last)
    mined.alarms[numbers] = _on_places((tissue > 0.5) * special.expit(logits))


def _label_abnormal(
    network: Network, chips: Chips, schedule: Schedule, mined: Mined, random: np.random.Generator
) -> None:
    """Whole images, in random order, until it has seen enough chips."""
    kinds = ("abnormal-slide", "abnormal-field")[: 2 if schedule.field_cancer_share < 1 else 1]
    owners, seen = [], 0
    for owner in random.permutation(len(chips.items)).tolist():
        if chips.items[owner].kind in kinds and chips.of_item(owner) and seen < schedule.mining_chips:
            owners.append(owner)
            seen += len(chips.of_item(owner))
    looks = _look(network, chips, [number for owner in owners for number in chips.of_item(owner)])
    ends = np.cumsum([len(chips.of_item(owner)) for owner in owners], dtype=int)[:-1]
    for owner, (logits, _, green, tissue) in zip(owners, np.split(looks, ends, axis=1), strict=False):
        numbers, on_tissue = chips.of_item(owner), tissue > 0.5
        if not on_tissue.any():
            continue
        if chips.items[owner].is_slide:
            guess = _label_slide(logits, green, on_tissue, schedule)
        else:
            cut = np.quantile(logits[on_tissue], 1 - schedule.field_cancer_share)
            guess = np.where(logits >= cut, Label.TUMOUR, Label.UNKNOWN)
        mined.model_labels |= dict(zip(numbers, guess.astype(np.uint8), strict=True))
        mined.interest[numbers] = 0.08 + _on_places((guess == Label.TUMOUR) & on_tissue)


def _on_places(blocks: np.ndarray) -> np.ndarray:
    side = PLACE_PX // _BLOCK_PX
    places = blocks.shape[1] // side
    return blocks.reshape(len(blocks), places, side, places, side).mean((2, 4))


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
    """(4, chips, rows of blocks, columns of blocks).

    The planes are the pixel log odds of the first head and of the last, mean green, and the share of tissue.
    """
    device, blocks = next(network.parameters()).device, chips.side // _BLOCK_PX
    looks = np.zeros((4, len(numbers), blocks, blocks), np.float32)
    heads = [plane for plane, role in enumerate(network.roles) if role.endswith("pixel")]
    count = max(1, 2**18 // chips.side**2)
    for start in range(0, len(numbers), count):
        batch = np.stack([chips[number] for number in numbers[start : start + count]])
        planes = torch.from_numpy(batch).to(device).permute(0, 3, 1, 2)
        with autocast(device):
            logits = network(planes[:, :3].float().contiguous(memory_format=torch.channels_last))
        sparse = planes[:, :, ::2, ::2]
        found = logits[:, heads[0]], logits[:, heads[-1]], sparse[:, 1], sparse[:, 3] != Label.GLASS
        for look, plane in zip(looks, found, strict=True):
            look[start : start + count] = functional.adaptive_avg_pool2d(plane.float(), blocks).cpu().numpy()
    return looks
