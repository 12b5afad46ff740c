"""Every measure of one model on one split, as plain data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import calibration, metrics

from napari_hcrf.engine.api import Classification, classify_with
from napari_hcrf.settings import Settings
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.evaluation.measures import mean_by_case, rounded, segmentation_measures, share
from napari_hcrf_training.observe import Observation, fields_of
from napari_hcrf_training.progress import Bars, tracked

FORMAT_VERSION = 1
FIELD_UM = 942
_FIELD_TISSUE_SHARE = 0.1


def is_cleared(found: Classification) -> bool:
    """Normal, or for review only because the image is too coarse."""
    return found.verdict == "normal" or (found.verdict, found.reason) == ("review", "too-coarse")


def outcome(found: Classification) -> str:
    return "cleared" if is_cleared(found) else found.verdict


def dice(observation: Observation) -> float:
    assert observation.histograms is not None
    return float(_segmentation([observation])["dice"][0])


def evaluate(observations: Sequence[Observation], settings: Settings, bars: Bars) -> dict[str, Any]:
    figures = measures(observations)
    fields: dict[str, list[Classification]] = defaultdict(list)
    for each in tracked(_benign_slides(observations), bars, "Fields of benign slides"):
        fields[f"{each.item.source}: fields cut from normal slides"] += _fields(each.item, settings)
    figures["verdicts"] |= {name: _verdict_shares(group) for name, group in fields.items()}
    provenance = observations[0].found.run.provenance
    return {
        "format_version": FORMAT_VERSION,
        **provenance.model_dump(include={"model", "model_hash", "software", "device", "precision"}),
        **figures,
        "images": [_row(each) for each in observations],
    }


def measures(observations: Sequence[Observation]) -> dict[str, Any]:
    """The figures that need no further run, and name no image."""
    verdicts, masks = defaultdict(list), defaultdict(list)
    for each in observations:
        item = each.item
        verdicts[f"{item.source}: {item.label} {'slides' if item.is_slide else 'fields'}"].append(each.found)
        if item.mask and item.label == "abnormal":
            masks[item.source if item.case else f"{item.source} (case unknown)"].append(each)
    benign = _benign_slides(observations)
    assessed = [each for each in benign if each.found.score is not None]
    flagged, areas = (
        [each.flagged_share() for each in assessed],
        [each.found.tissue_area_mm2 for each in assessed],
    )
    return {
        "segmentation": {name: _mask_measures(group) for name, group in sorted(masks.items())},
        "verdicts": {name: _verdict_shares(group) for name, group in sorted(verdicts.items())},
        "benign_slide_tissue_in_attention": rounded(np.average(flagged, weights=areas)) if areas else None,
        "median_benign_slide_in_attention": rounded(np.median(flagged)) if areas else None,
        "benign_slides_held_back": share([bool(each.found.summary.unjudged) for each in benign]),
        **_score_measures(observations),
    }


def _benign_slides(observations: Sequence[Observation]) -> list[Observation]:
    return [each for each in observations if each.item.is_slide and each.item.label == "normal"]


def _fields(item: Item, settings: Settings) -> list[Classification]:
    """Each is classified on its own, as if it were all that the user had."""
    with item.open() as slide:
        alone = replace(settings, mpp=slide.known_spacing_um()[0])
        found = [classify_with(pixels, alone) for pixels in fields_of(slide, FIELD_UM)]
    return [each for each in found if each.tissue_area_mm2 >= _FIELD_TISSUE_SHARE * FIELD_UM**2 / 1e6]


def _segmentation(group: Sequence[Observation]) -> dict[str, np.ndarray]:
    return segmentation_measures(np.array([each.confusion() for each in group]))


def _mask_measures(group: Sequence[Observation]) -> dict[str, Any]:
    cases = [each.item.group for each in group]
    measures = {name: mean_by_case(values, cases) for name, values in _segmentation(group).items()}
    return {"images": len(group), "cases": len(set(cases)), **measures}


def _verdict_shares(group: Sequence[Classification]) -> dict[str, Any]:
    outcomes = [outcome(found) for found in group]
    names = ("abnormal", "review", "cleared", "not-assessable")
    return {
        **{name: share([each == name for each in outcomes]) for name in names},
        "reasons": dict(Counter(f"{found.verdict}: {found.reason}" for found in group)),
    }


def _score_measures(observations: Sequence[Observation]) -> dict[str, Any]:
    labelled = [each for each in observations if each.item.label in ("abnormal", "normal")]
    matrix = {
        label: dict(Counter(each.found.verdict for each in labelled if each.item.label == label))
        for label in ("abnormal", "normal")
    }
    scored = [each for each in labelled if each.found.score is not None]
    truth, scores = [each.item.label == "abnormal" for each in scored], [each.found.score for each in scored]
    if len(set(truth)) < 2:
        return {"confusion": matrix, "auc": None, "brier": None, "roc": None, "calibration": None}
    alarms, hits, _ = metrics.roc_curve(truth, scores)
    observed, predicted = calibration.calibration_curve(truth, scores, n_bins=10, strategy="uniform")
    return {
        "confusion": matrix,
        "auc": rounded(metrics.roc_auc_score(truth, scores)),
        "brier": rounded(metrics.brier_score_loss(truth, scores)),
        "roc": [alarms.round(4).tolist(), hits.round(4).tolist()],
        "calibration": [predicted.round(4).tolist(), observed.round(4).tolist()],
    }


def _row(observation: Observation) -> dict[str, Any]:
    item, line = observation.item, observation.found.as_dict()
    return {
        "image": item.image.name,
        "source": item.source,
        "label": item.label,
        **{
            name: line[name]
            for name in ("verdict", "reason", "score", "cpel", "tumour_area_mm2", "tissue_area_mm2")
        },
        "dice": rounded(dice(observation)) if item.mask else None,
    }
