"""Weigh the scales against each other, and level the signet ring head with them, on held-out cells."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from scipy import special

from napari_hcrf.geometry import Box, block_sums
from napari_hcrf.models.description import Description
from napari_hcrf.models.roles import SIGNET
from napari_hcrf_training.data.truth import Label, Truth
from napari_hcrf_training.observe import Observation, tally_of

_WEIGHTS = np.arange(1, 20) / 20
_FALSE_ALARMS = 0.005
"""The share of benign cells at which blends are compared: only the worst of them decide a verdict."""
_SIGNET_FALSE_ALARMS = 0.001


def standing_alone(description: Description) -> Description:
    """The same model, with each head of each scale as a detector of its own."""
    scales = tuple(each.model_copy(update={"weight": None, "signet_shift": 0}) for each in description.scales)
    return description.model_copy(update={"scales": scales})


def blended(description: Description, observations: Sequence[Observation]) -> Description:
    """With each `weight` and `signet_shift` fitted, from what the model found when `standing_alone`.

    A weight is searched for in steps of 0.05, to find the most marked tumour. Each case counts equally.
    """
    names = [scale.name for scale in description.scales]
    tumour, benign = _cells([each for each in observations if each.found.summary.scales == tuple(names)])
    if not tumour or not benign:
        return description
    scales, mix = list(description.scales), np.zeros(len(benign[0][0]))
    signet_planes = iter(range(len(scales), len(mix)))
    for number, scale in enumerate(scales):
        own = np.eye(len(mix))[number]
        if number and scale.weight is not None:
            mixes = [(1 - weight) * mix + weight * own for weight in _WEIGHTS]
            best = int(np.argmax([_recall(each, tumour, benign) for each in mixes]))
            mix, scale = mixes[best], scale.model_copy(update={"weight": float(_WEIGHTS[best])})
        else:
            mix = own
        if SIGNET[0] in scale.roles:
            signet = _level(np.eye(len(mix))[next(signet_planes)], benign, _SIGNET_FALSE_ALARMS)
            shift = np.clip(_level(mix, benign, _FALSE_ALARMS) - signet, -3, 3)
            scale = scale.model_copy(update={"signet_shift": round(float(shift), 2)})
        scales[number] = scale
    return description.model_copy(update={"scales": tuple(scales)})


def _cells(observations: Sequence[Observation]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each case, (cells, detectors) pixel log odds of its marked tumour; and the same of benign cases."""
    tumour, benign = defaultdict(list), defaultdict(list)
    for each in observations:
        item, tally = each.item, tally_of(each.found)
        layout, on_tissue = tally.layout, tally.on_tissue
        shares = tally.cells.shares / np.maximum(tally.tissue / tally.cell_mm2, 1e-3)
        logits = np.moveaxis(special.logit(shares.clip(1e-4, 1 - 1e-4)), 0, -1)
        if item.label == "normal" and on_tissue.any():
            benign[item.group].append(logits[on_tissue])
        elif item.mask and item.kind != "signet":
            step = layout.step[0] * layout.cell_px / 4, layout.step[1] * layout.cell_px / 4
            with item.open() as slide, closing(Truth(item, slide)) as truth:
                labels = truth.labels(Box.of(on_tissue.shape).scale(4), step)
            if (marked := on_tissue & (block_sums(labels == Label.TUMOUR, 4) > 8)).any():
                tumour[item.group].append(logits[marked])
    return [np.concatenate(each) for each in tumour.values()], [
        np.concatenate(each) for each in benign.values()
    ]


def _level(mix: np.ndarray, benign: list[np.ndarray], share: float) -> float:
    """The log odds that this share of benign cells exceed."""
    weights = np.concatenate([np.full(len(case), 1 / len(case)) for case in benign])
    return float(np.quantile(np.concatenate(benign) @ mix, 1 - share, weights=weights, method="inverted_cdf"))


def _recall(mix: np.ndarray, tumour: list[np.ndarray], benign: list[np.ndarray]) -> float:
    level = _level(mix, benign, _FALSE_ALARMS)
    return float(np.mean([(case @ mix > level).mean() for case in tumour]))
