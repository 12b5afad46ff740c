"""From stored tiles to the summary of an image or a region."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from napari_hcrf.engine.plan import Plan
from napari_hcrf.geometry import Box, block_sums
from napari_hcrf.hcrf import cpel
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.hcrf.verdict import Findings, decide
from napari_hcrf.models.description import Description
from napari_hcrf.slides import quality
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import TISSUE, UNREADABLE, Run

_VOTING_SHARE = 0.1
_LEAST_TISSUE_MM2 = 0.005
_FOREIGN_SHARE = 0.05


@dataclass(frozen=True)
class Tally:
    """What lies in each cell of the part that was asked about. Areas are in mm²."""

    tissue: np.ndarray
    attention: np.ndarray
    confident: np.ndarray
    unreadable: np.ndarray

    @classmethod
    def count(cls, run: Run, tiles: list[Box], region: Region | None, confident_from: float) -> "Tally":
        layout = run.layout
        areas = np.zeros((4, *Box.of(layout.shape).scale(1 / layout.cell_px).shape), np.float32)
        for tile in tiles:
            maps = run.maps(tile)
            inside = region.mask(tile, layout.step) if region else np.True_
            masks = (
                maps.content == TISSUE,
                maps.attention(layout.threshold),
                maps.attention(confident_from),
                maps.content == UNREADABLE,
            )
            cells = tile.scale(1 / layout.cell_px).slices
            areas[:, *cells] = [block_sums(mask & inside, layout.cell_px) for mask in masks]
        return cls(*areas * (layout.mpp**2 / 1e6))

    def voters(self, layout: Layout) -> np.ndarray:
        """Glass casts no vote."""
        if self.tissue.sum() < _LEAST_TISSUE_MM2:
            return np.zeros(self.tissue.shape, bool)
        return self.tissue >= _VOTING_SHARE * (layout.cell_px * layout.mpp) ** 2 / 1e6


def refusal(slide: Slide, layout: Layout, region: Region | None) -> Summary | None:
    """The summary of an image that is not worth running, as its file shows that no scale can use it."""
    if layout.scales and slide.source.brightfield:
        return None
    reason = "too-coarse" if slide.source.brightfield else "not-h-and-e"
    return Summary(verdict="not-assessable", reason=reason, scope="region" if region else "image")


def conclude(run: Run, plan: Plan, description: Description, region: Region | None) -> Summary:
    layout, limits, cells = run.layout, description.limits, run.cells()
    tally = Tally.count(run, plan.tiles(region), region, limits.confident_from)
    voters = tally.voters(layout)
    blurred = quality.blurred(cells.looks, voters)
    votes = torch.from_numpy(voters & ~blurred).float()
    if voters.any():
        is_foreign = not quality.is_h_and_e(cells.looks, voters)
    else:
        is_foreign = region is None and plan.survey.foreign_share > _FOREIGN_SHARE

    logits, shares = (torch.from_numpy(np.nan_to_num(planes)) for planes in (cells.logits, cells.shares))
    fields = field_logits(logits, shares, votes, description, layout)
    skipped = tuple(scale.name for scale in description.scales if scale.name not in layout.scales)
    found = Findings(
        score=float(cpel.image_logit(fields, votes, layout.field_cells).sigmoid()) if votes.any() else None,
        worst_field_score=float(fields.max().sigmoid()),
        confident_area_mm2=float(
            cpel.field_sums(torch.from_numpy(tally.confident), layout.field_cells).max()
        ),
        unfit="not-h-and-e" if is_foreign else None,
        unreadable=bool(tally.unreadable.any()),
        blurred_share=float(blurred.sum() / max(voters.sum(), 1)),
        too_coarse=bool(skipped),
    )
    verdict, reason = decide(found, limits)
    summary = Summary(
        verdict=verdict,
        reason=reason,
        tumour_area_mm2=tally.attention.sum(dtype=float),
        tissue_area_mm2=tally.tissue.sum(dtype=float),
        unreadable_area_mm2=tally.unreadable.sum(dtype=float),
        scales=layout.scales,
        scales_skipped=skipped,
        scope="region" if region else "image",
    )
    if verdict == "not-assessable":
        return summary
    normal, abnormal = _leading_sums(logits, votes, layout.field_cells)
    scored = {
        "score": found.score,
        "cpel": "abnormal" if abnormal > normal else "normal",
        "cpel_sums": (normal, abnormal),
        "fields": _list_fields(fields, layout),
    }
    return summary.model_copy(update=scored)


def field_logits(
    logits: Tensor, shares: Tensor, votes: Tensor, description: Description, layout: Layout
) -> Tensor:
    """Each field's calibrated log odds at its worst scale; -inf for a field of glass."""
    by_cpel, by_attention = cpel.evidence(logits, shares, votes, layout.field_cells)
    lines = [scale.calibration for scale in description.scales if scale.name in layout.scales]
    by_scale = [
        line.cpel * by_cpel[index] + line.attention * by_attention[index] + line.intercept
        for index, line in enumerate(lines)
    ]
    return (
        torch.stack(by_scale).amax(0).masked_fill(cpel.field_sums(votes, layout.field_cells) == 0, -torch.inf)
    )


def _leading_sums(logits: Tensor, votes: Tensor, field_cells: int) -> list[float]:
    """The CPEL sums of the field and scale whose patches lean most to abnormal.

    Among normal fields the fullest are compared, since a sliver's sums are always close.
    """
    sums = cpel.cpel_sums(logits, votes, field_cells)
    lead, counts = sums[1] - sums[0], cpel.field_sums(votes, field_cells)
    eligible = (lead > 0) | (counts >= counts.max() / 2)
    return sums.flatten(1)[:, lead.masked_fill(~eligible, -torch.inf).argmax()].tolist()


def _list_fields(fields: Tensor, layout: Layout) -> tuple[FieldScore, ...]:
    stride = max(layout.field_cells // 2, 1)
    worst, places = functional.max_pool2d(fields[None], stride, ceil_mode=True, return_indices=True)
    listed = []
    for logit, place in sorted(
        zip(worst.flatten().tolist(), places.flatten().tolist(), strict=True), reverse=True
    ):
        if logit > -np.inf:
            cells = Box.of((layout.field_cells,) * 2).shift(*divmod(place, fields.shape[1]))
            box = cells.scale(layout.cell_px).clip(Box.of(layout.shape)).scale(layout.step)
            listed.append(FieldScore(box=box, score=round(float(expit(logit)), 4)))
    return tuple(listed)
