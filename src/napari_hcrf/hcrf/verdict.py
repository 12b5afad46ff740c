"""From what was found to one of the four verdicts."""

import math
from dataclasses import dataclass

from napari_hcrf.hcrf.parameters import Limits
from napari_hcrf.hcrf.summary import FlawName, Verdict


@dataclass(frozen=True)
class Findings:
    score: float | None = None
    """Of the worst field; None when no tissue could vote."""
    tissue_area_mm2: float = math.inf
    score_with_flawed: float = 0.0
    """The same if flawed tissue votes too. That can prevent `normal`, but is not trusted to call cancer."""
    confident_area_mm2: float = 0.0
    """In the field that has the most."""
    unfit: str | None = None
    """The reason that the model cannot speak of this image at all."""
    unreadable: bool = False
    flaw: FlawName | None = None
    """What kept the most tissue from being judged."""
    unjudged_share: float = 0.0
    too_coarse: bool = False
    """For some of the model's scales."""
    wrong_pixel_size: bool = False
    further_pictures: bool = False


def decide(found: Findings, limits: Limits) -> tuple[Verdict, str]:
    """The verdict and its reason. `normal` is what is left when nothing speaks against it."""
    if found.unfit is None and found.score is not None and found.score >= limits.abnormal_from:
        return "abnormal", "carcinoma-found"
    if found.unreadable:
        return "not-assessable", "unreadable"
    if found.unfit is not None:
        return "not-assessable", found.unfit
    if found.flaw and (found.unjudged_share > 0.5 or found.score is None):
        return "not-assessable", found.flaw
    if found.score is None:
        return "not-assessable", "no-tissue"
    doubts = {
        "wrong-pixel-size": found.wrong_pixel_size,
        "uncertain-score": found.score >= limits.normal_below,
        f"partly-{found.flaw}": found.flaw is not None,
        "suspicious-region": found.score_with_flawed >= limits.normal_below
        or found.confident_area_mm2 >= limits.confident_area_mm2,
        "further-pictures": found.further_pictures,
        "too-little-tissue": found.tissue_area_mm2 < limits.least_area_mm2,
        "cannot-clear": not limits.can_clear,
        "too-coarse": found.too_coarse,
    }
    return next(
        (("review", reason) for reason, holds in doubts.items() if holds), ("normal", "nothing-found")
    )
