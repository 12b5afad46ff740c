"""The papers' tables for a model, beside the published figures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_hcrf.engine.tally import Tally
from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.run import CERTAIN, POTENTIALS, Run
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation import classical
from napari_hcrf_training.evaluation.measures import classification_measures, segmentation_measures
from napari_hcrf_training.observe import confusion, four_potentials, observe, tally_of
from napari_hcrf_training.progress import Bars, tracked

_SEGMENTERS = (
    *(name.capitalize() for name in POTENTIALS),
    "HCRF",
    "HCRF, post-processed",
    *classical.METHODS,
)

# Dice, IoU, precision, recall, specificity, RVD and accuracy on the 280 test images of Sun et al. They give
# the other potentials' accuracies only, and on validation data.
_PUBLISHED_MASKS: dict[str, tuple[float | None, ...]] = {
    "Pixel unary": (0.4557, 0.3191, 0.4004, 0.6896, 0.7795, 1.6736, 0.7684),
    "Pixel binary": (*[None] * 6, 0.7793),
    "Patch unary": (*[None] * 6, 0.7450),
    "Patch binary": (*[None] * 6, 0.7540),
    "HCRF, post-processed": (0.4629, 0.3259, 0.4158, 0.6559, 0.8133, 1.4135, 0.7891),
    "Otsu": (0.2534, 0.1505, 0.2159, 0.4277, 0.7082, 2.8859, 0.6598),
    "Watershed": (0.2613, 0.1585, 0.2932, 0.3541, 0.7942, 1.9434, 0.7205),
    "k-means": (0.2534, *[None] * 6),
    "MRF": (0.2396, 0.1432, 0.1839, 0.4991, 0.5336, 4.5878, 0.5441),
}
# Li et al., restated with cancer as the positive class: 203 of 210 cancers and 53 of 70 normals right.
_PUBLISHED_CALLS: dict[str, tuple[float | None, ...]] = {
    "With attention, CPEL": (0.914, 0.967, 0.757, 0.923, 0.944),
    "Without attention, CPEL": (0.875, *[None] * 4),
}

_ENSEMBLES: dict[str, Callable[[np.ndarray], bool]] = {
    "CPEL": lambda logits: logits.sum() > 0,
    "mean": lambda logits: np.tanh(logits / 2).mean() > 0,
    "majority vote": lambda logits: (logits > 0).mean() > 0.5,
}


def papers_tables(items: Sequence[Item], settings: Settings, twin: Path, bars: Bars) -> str:
    """On fields alone, as in the papers. Masks of unknown cases are left out, if others have a case."""
    fields = [item for item in items if not item.is_slide and item.label in ("abnormal", "normal")]
    masked = [item for item in fields if item.mask and item.label == "abnormal"]
    masked = [item for item in masked if item.case] or masked
    if not masked:
        raise DataError("The tables need abnormal fields with masks.")
    observations = [observe(item, settings, _every_map) for item in tracked(masked, bars, "Segmenting")]
    threshold = observations[0].found.run.layout.threshold
    counts = [confusion(np.array(each.histograms), each.found.run.layout.threshold) for each in observations]
    measures = segmentation_measures(np.array(counts))
    masks = dict(zip(_SEGMENTERS, np.nanmean(list(measures.values()), axis=1).T.tolist(), strict=True))

    calls, truth = {}, np.array([item.label == "abnormal" for item in fields])
    for name, model in (("With attention", settings.model), ("Without attention", str(twin))):
        tallies = [
            tally_of(observe(item, replace(settings, model=model)).found)
            for item in tracked(fields, bars, name)
        ]
        for rule, is_abnormal in _ENSEMBLES.items():
            called = np.array([_call(tally, is_abnormal) for tally in tallies])
            calls[f"{name}, {rule}"] = list(classification_measures(truth, called).values())
    return "\n\n".join(
        [
            f"Segmentation: means over {len(masked)} fields, at a threshold of {threshold:g}. "
            "Published figures are in brackets.",
            _table(
                ("Dice", "IoU", "Precision", "Recall", "Specificity", "RVD", "Accuracy"),
                masks,
                _PUBLISHED_MASKS,
            ),
            f"Classification of {truth.sum()} cancer and {(~truth).sum()} normal fields.",
            _table(("Accuracy", "Sensitivity", "Specificity", "Precision", "F1"), calls, _PUBLISHED_CALLS),
        ]
    )


def _every_map(slide: Slide, run: Run, tile: Box) -> list[np.ndarray]:
    maps, pixels = run.maps(tile), slide.read(tile, run.layout.step)
    others = [method(pixels) * CERTAIN for method in classical.METHODS.values()]
    return [*four_potentials(slide, run, tile), maps.probability, maps.smoothed, *others]


def _call(tally: Tally, is_abnormal: Callable[[np.ndarray], bool]) -> bool:
    votes = tally.votes.numpy() > 0
    return bool(votes.any()) and any(is_abnormal(logits[votes]) for logits in tally.cells.logits)


def _table(
    columns: Sequence[str], rows: dict[str, list], published: dict[str, tuple[float | None, ...]]
) -> str:
    def cell(ours: float | None, theirs: float | None) -> str:
        return ("" if ours is None else f"{ours:.3f}") + ("" if theirs is None else f" ({theirs:.3f})")

    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *map(cell, row, published.get(name, [None] * len(row)))] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
