"""The summary of an image or a region, from its stored tiles."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.engine.ballot import Ballot
from napari_hcrf.engine.plan import Plan
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf import cpel
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.hcrf.verdict import Findings, decide
from napari_hcrf.models.description import Description
from napari_hcrf.slides import quality
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import Run

_FOREIGN_SHARE = 0.05


def refusal(slide: Slide, layout: Layout, region: Region | None) -> Summary | None:
    """The summary of an image that is not worth running, as its file shows that no scale can use it."""
    if layout.scales and slide.source.brightfield:
        return None
    reason = "too-coarse" if slide.source.brightfield else "not-h-and-e"
    return Summary(verdict="not-assessable", reason=reason, scope="region" if region else "image")


def conclude(run: Run, plan: Plan, description: Description, region: Region | None) -> Summary:
    layout, limits = run.layout, description.limits
    ballot = Ballot.gather(run, plan.tiles(region), region, limits.confident_from)
    if ballot.on_tissue.any():
        is_foreign = not quality.is_h_and_e(ballot.cells.looks, ballot.on_tissue)
    else:
        is_foreign = region is None and plan.survey.foreign_share > _FOREIGN_SHARE
    fields = ballot.field_logits(description)
    skipped = tuple(scale.name for scale in description.scales if scale.name not in layout.scales)
    found = Findings(
        score=ballot.score(description),
        tissue_area_mm2=ballot.tissue.sum(dtype=float),
        worst_field_score=float(fields.max().sigmoid()),
        confident_area_mm2=float(ballot.in_fields(ballot.confident).max()),
        unfit="not-h-and-e" if is_foreign else None,
        unreadable=bool(ballot.unreadable.any()),
        blurred_share=float(ballot.blurred.sum() / max(ballot.on_tissue.sum(), 1)),
        too_coarse=bool(skipped),
    )
    verdict, reason = decide(found, limits)
    summary = Summary(
        verdict=verdict,
        reason=reason,
        tumour_area_mm2=ballot.attention.sum(dtype=float),
        tissue_area_mm2=found.tissue_area_mm2,
        unreadable_area_mm2=ballot.unreadable.sum(dtype=float),
        scales=layout.scales,
        scales_skipped=skipped,
        scope="region" if region else "image",
    )
    if verdict == "not-assessable":
        return summary
    normal, abnormal = _leading_sums(ballot)
    scored = {
        "score": found.score,
        "cpel": "abnormal" if abnormal > normal else "normal",
        "cpel_sums": (normal, abnormal),
        "fields": _list_fields(fields, layout),
    }
    return summary.model_copy(update=scored)


def _leading_sums(ballot: Ballot) -> list[float]:
    """The CPEL sums of the field and scale whose patches lean most to abnormal.

    Among normal fields only the fuller ones are compared, since a sliver's two sums are always close.
    """
    sums = cpel.cpel_sums(torch.from_numpy(ballot.cells.logits), ballot.votes, ballot.layout.field_cells)
    lead, counts = sums[1] - sums[0], ballot.in_fields(ballot.votes)
    eligible = (lead > 0) | (counts >= counts.max() / 2)
    return sums.flatten(1)[:, lead.masked_fill(~eligible, -torch.inf).argmax()].tolist()


def _list_fields(fields: Tensor, layout: Layout) -> tuple[FieldScore, ...]:
    stride = max(layout.field_cells // 2, 1)
    worst, places = functional.max_pool2d(fields[None], stride, ceil_mode=True, return_indices=True)
    logits, order = worst[worst.isfinite()].sort(descending=True, stable=True)
    listed = []
    for score, place in zip(logits.sigmoid().tolist(), places[worst.isfinite()][order].tolist(), strict=True):
        cells = Box.of((layout.field_cells,) * 2).shift(*divmod(place, fields.shape[1]))
        box = cells.scale(layout.cell_px).clip(Box.of(layout.shape)).scale(layout.step)
        listed.append(FieldScore(box=box, score=round(score, 4)))
    return tuple(listed)
