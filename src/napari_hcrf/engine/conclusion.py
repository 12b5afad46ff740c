"""The summary of an image or a region, from its stored tiles."""

from typing import get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.engine.pixel_size import contradicting_mpp
from napari_hcrf.engine.plan import Plan
from napari_hcrf.engine.tally import Tally
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf import cpel
from napari_hcrf.hcrf.summary import FieldScore, FlawName, Summary, Unjudged
from napari_hcrf.hcrf.verdict import Findings, decide
from napari_hcrf.models.description import Description
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue import quality
from napari_hcrf.slides.tissue.flaws import Flaw
from napari_hcrf.slides.tissue.looks import Looks
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import Run

_FOREIGN_SHARE = 0.05


def refusal(slide: Slide, layout: Layout, region: Region | None) -> Summary | None:
    """The summary of an image that is not worth running, as its file shows that no scale can use it."""
    if layout.scales and slide.source.brightfield:
        return None
    reason = "too-coarse" if slide.source.brightfield else "not-h-and-e"
    return Summary(
        verdict="not-assessable",
        reason=reason,
        scope="region" if region else "image",
        further_pictures=slide.further_pictures,
    )


def conclude(run: Run, plan: Plan, description: Description, region: Region | None) -> Summary:
    layout, limits = run.layout, description.limits_for(run.layout.scales)
    tally = Tally.gather(run, plan.tiles(region), region, limits.confident_from)
    if tally.on_tissue.any():
        is_foreign = not quality.is_h_and_e(Looks(*tally.cells.looks), tally.on_tissue)
    else:
        is_foreign = region is None and plan.survey.foreign_share > _FOREIGN_SHARE
    flawed = np.where(tally.flaws, tally.flaws, plan.hidden(region))
    flawed = quality.in_patches(flawed, tally.sampled, tally.cell_mm2)
    unjudged = () if is_foreign else _list_unjudged(flawed, tally)
    skipped = tuple(scale.name for scale in description.scales if scale.name not in layout.scales)
    apparent_mpp = None if is_foreign else contradicting_mpp(plan.slide, tally.sound_centres_um)
    found = Findings(
        score=tally.score(description),
        tissue_area_mm2=tally.tissue.sum(dtype=float),
        score_with_flawed=tally.score(description, with_flawed=True) or 0.0,
        confident_area_mm2=float(tally.in_fields(tally.confident).max()),
        unfit="not-h-and-e" if is_foreign else None,
        unreadable=bool(tally.unreadable.any()),
        flaw=unjudged[0].flaw if unjudged else None,
        unjudged_share=np.count_nonzero(flawed) / (np.count_nonzero(flawed | tally.on_tissue) or 1),
        too_coarse=bool(skipped),
        wrong_pixel_size=apparent_mpp is not None,
        further_pictures=bool(plan.slide.further_pictures),
    )
    verdict, reason = decide(found, limits)
    summary = Summary(
        verdict=verdict,
        reason=reason,
        tissue_area_mm2=found.tissue_area_mm2,
        unreadable_area_mm2=tally.unreadable.sum(dtype=float),
        unjudged=unjudged,
        scales=layout.scales,
        scales_skipped=skipped,
        scope="region" if region else "image",
        further_pictures=plan.slide.further_pictures,
        apparent_mpp=apparent_mpp,
    )
    if verdict == "not-assessable":
        return summary
    normal, abnormal = _leading_sums(tally)
    scored = {
        "score": found.score,
        "tumour_area_mm2": tally.attention.sum(dtype=float),
        "cpel": "abnormal" if abnormal > normal else "normal",
        "cpel_sums": (normal, abnormal),
        "fields": _list_fields(tally.field_logits(description), layout),
    }
    return summary.model_copy(update=scored)


def _leading_sums(tally: Tally) -> list[float]:
    """The CPEL sums of the field and detector whose patches lean most to abnormal.

    Among normal fields only the fuller ones are compared, since a sliver's two sums are always close.
    """
    sums = cpel.cpel_sums(torch.from_numpy(tally.cells.logits), tally.votes, tally.layout.field_cells)
    lead, counts = sums[1] - sums[0], tally.in_fields(tally.votes)
    eligible = (lead > 0) | (counts >= counts.max() / 2)
    return sums.flatten(1)[:, lead.masked_fill(~eligible, -torch.inf).argmax()].tolist()


def _list_unjudged(flawed: np.ndarray, tally: Tally) -> tuple[Unjudged, ...]:
    """Each flaw's cells, as a box for each unbroken row of them."""
    listed = []
    for name in get_args(FlawName):
        cells = flawed == Flaw[name.upper()]
        rows, edges = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
        boxes = tuple(
            _on_slide(Box(row, left, row + 1, right), tally.layout)
            for row, (left, right) in zip(rows[::2].tolist(), edges.reshape(-1, 2).tolist(), strict=True)
        )
        if boxes:
            listed.append(Unjudged(flaw=name, area_mm2=cells.sum() * tally.cell_mm2, boxes=boxes))
    return tuple(sorted(listed, key=lambda each: -each.area_mm2))


def _on_slide(cells: Box, layout: Layout) -> Box:
    return cells.scale(layout.cell_px).clip(Box.of(layout.shape)).scale(layout.step)


def _list_fields(fields: Tensor, layout: Layout) -> tuple[FieldScore, ...]:
    stride = max(layout.field_cells // 2, 1)
    worst, places = functional.max_pool2d(fields[None], stride, ceil_mode=True, return_indices=True)
    logits, order = worst[worst.isfinite()].sort(descending=True, stable=True)
    listed = []
    for score, place in zip(logits.sigmoid().tolist(), places[worst.isfinite()][order].tolist(), strict=True):
        cells = Box.of((layout.field_cells,) * 2).shift(*divmod(place, fields.shape[1]))
        listed.append(FieldScore(box=_on_slide(cells, layout), score=round(score, 4)))
    return tuple(listed)
