"""The papers' attention mechanism: the HCRF chooses patches that the classifier sees twice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from napari_hcrf.engine.api import classify_with
from napari_hcrf.hcrf.cpel import attention_patches
from napari_hcrf.settings import Settings
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.fitting.heads import places, share_of
from napari_hcrf_training.progress import Bars, tracked


def separate(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Images for the HCRF, and for the classifier: no abnormal case is in both.

    On its own training images the HCRF's attention would be better than it ever is in use.
    """
    masked = sorted({item.group for item in items if item.mask and item.label == "abnormal"})
    abnormal = {item.group for item in items if item.label == "abnormal"}
    for_hcrf = set(masked[::2] if len(masked) > len(abnormal) / 2 else masked)
    if not for_hcrf or for_hcrf == abnormal:
        raise DataError("This recipe needs two abnormal training cases or more, one of them with a mask.")
    return (
        [item for item in items if item.group in for_hcrf or item.label != "abnormal"],
        [item for item in items if item.label == "normal" or item.group in abnormal - for_hcrf],
    )


def classifier_patches(
    chips: Chips, side: int, hcrf: Settings | None, bars: Bars
) -> tuple[np.ndarray, np.ndarray]:
    """Normal and abnormal patches. Each takes its image's label, unless a person has said otherwise.

    On a whole slide most tissue may be benign, so only marked or attended patches count as abnormal.
    """
    normal, abnormal = [], []
    for number in tracked(range(len(chips)), bars, "Finding attention patches"):
        chip, item = chips[number], chips.item(number)
        benign, tumour, unmarked, unknown = (
            share_of(chip[..., 3], (label,), side)
            for label in (Label.BENIGN, Label.TUMOUR, Label.UNMARKED, Label.UNKNOWN)
        )
        normal.append(places(number, (benign > 0.5) & (tumour == 0)))
        if item.label != "abnormal":
            continue
        counts = (tumour > 0) | ((unmarked + unknown > 0.5) & (not item.is_slide and not item.reviewed))
        if hcrf is not None:
            found = classify_with(chip[..., :3], replace(hcrf, mpp=chips.mpp))
            attended = attention_patches(
                torch.from_numpy(found.attention)[None, None], found.run.layout.cell_px
            )
            counts = counts.astype(int) + (attended[0, 0].numpy() & (benign <= 0.5))
        if item.mask:  # Dysplasia and unsure tissue are unknown.
            counts = counts * ((tumour > 0) | (unknown <= 0.5))
        abnormal.append(places(number, counts))
    return np.concatenate(normal), np.concatenate(abnormal)
