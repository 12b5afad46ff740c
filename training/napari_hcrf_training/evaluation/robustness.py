"""Whether verdicts survive another laboratory's stain, scanner or guess of scale."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_hcrf.engine.api import classify_with
from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf_training.evaluation.changes import Change, compressed, stained
from napari_hcrf_training.evaluation.evaluate import is_cleared, outcome
from napari_hcrf_training.evaluation.measures import share
from napari_hcrf_training.observe import Observation
from napari_hcrf_training.progress import Bars, tracked

_MOST_PIXELS = 200_000_000
"""A changed copy is held in memory, so larger slides are left out."""


CHANGES: dict[str, tuple[Change, float]] = {
    "stain 40% darker": (partial(stained, strength=1.4), 1.0),
    "stain 30% paler": (partial(stained, strength=0.7), 1.0),
    "JPEG at quality 60": (partial(compressed, quality=60), 1.0),
    "rotated 90°": (lambda pixels: np.ascontiguousarray(np.rot90(pixels)), 1.0),
    "pixel size 15% too large": (np.asarray, 1.15),
    "pixel size 15% too small": (np.asarray, 0.85),
}
"""Each is a change of the pixels, and a factor on the pixel size."""


def robustness(observations: Sequence[Observation], settings: Settings, bars: Bars) -> dict[str, Any]:
    unchanged: dict[str, list[bool]] = {name: [] for name in CHANGES}
    lost = dict.fromkeys(CHANGES, 0)
    for each in tracked(observations, bars, "Changed copies"):
        with each.item.open() as slide:
            if math.prod(slide.shape) > _MOST_PIXELS:
                continue
            pixels, mpp = slide.read(Box.of(slide.shape)), slide.known_spacing_um()[0]
        for name, (change, factor) in CHANGES.items():
            found = classify_with(change(pixels), replace(settings, mpp=mpp * factor))
            unchanged[name].append(outcome(found) == outcome(each.found))
            lost[name] += each.item.label == "abnormal" and is_cleared(found) and not is_cleared(each.found)
    return {
        name: {"unchanged": share(flags), "cancers_newly_cleared": lost[name]}
        for name, flags in unchanged.items()
    }
