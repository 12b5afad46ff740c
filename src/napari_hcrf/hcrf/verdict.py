"""From what was found to one of the four verdicts."""

import math
from dataclasses import dataclass

from napari_hcrf.hcrf.parameters import Limits
from napari_hcrf.hcrf.summary import Verdict


@dataclass(frozen=True)
class Findings:
    score: float | None = None
    """Of the whole; None when no tissue could vote."""
    tissue_area_mm2: float = math.inf
    worst_field_score: float = 0.0
    confident_area_mm2: float = 0.0
    """In the field that has the most."""
    unfit: str | None = None
    """The reason that the model cannot speak of this image at all."""
    unreadable: bool = False
    blurred_share: float = 0.0
    too_coarse: bool = False
    """For some of the model's scales."""


def decide(found: Findings, limits: Limits) -> tuple[Verdict, str]:
    """The verdict and its reason. `normal` is what is left when nothing speaks against it."""
    if found.unfit is None and found.score is not None and found.score >= limits.abnormal_from:
        return "abnormal", "carcinoma-found"
    if found.unreadable:
        return "not-assessable", "unreadable"
    if found.unfit is not None:
        return "not-assessable", found.unfit
    if found.blurred_share > 0.5:
        return "not-assessable", "blurred"
    if found.score is None:
        return "not-assessable", "no-tissue"
    doubts = {
        "uncertain-score": found.score >= limits.normal_below,
        "suspicious-region": found.worst_field_score >= limits.abnormal_from
        or found.confident_area_mm2 >= limits.confident_area_mm2,
        "partly-blurred": found.blurred_share > 0,
        "too-little-tissue": found.tissue_area_mm2 < limits.least_area_mm2,
        "cannot-clear": not limits.can_clear,
        "too-coarse": found.too_coarse,
    }
    return next(
        (("review", reason) for reason, holds in doubts.items() if holds), ("normal", "nothing-found")
    )
