"""Gather from stored tiles what each cell holds, and which cells may vote."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_hcrf.geometry import Box, block_sums
from napari_hcrf.hcrf import cpel
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.models.description import Description
from napari_hcrf.slides import quality
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import TISSUE, UNREADABLE, Run

_VOTING_SHARE = 0.1
_LEAST_TISSUE_MM2 = 0.005


@dataclass(frozen=True)
class Ballot:
    """Arrays have a value for each cell. Areas are in mm², within the part that was asked about."""

    layout: Layout
    cells: Cells
    tissue: np.ndarray
    attention: np.ndarray
    confident: np.ndarray
    unreadable: np.ndarray

    @classmethod
    def gather(cls, run: Run, tiles: list[Box], region: Region | None, confident_from: float) -> "Ballot":
        layout, cells = run.layout, Cells(*map(np.nan_to_num, run.cells()))
        areas = np.zeros((4, *cells.looks.shape[1:]), np.float32)
        for tile in tiles:
            maps = run.maps(tile)
            masks = [
                maps.content == TISSUE,
                maps.attention(layout.threshold),
                maps.attention(confident_from),
                maps.content == UNREADABLE,
            ]
            if region:
                masks = list(masks & region.mask(tile, layout.step))
            areas[:, *tile.scale(1 / layout.cell_px).slices] = [
                block_sums(mask, layout.cell_px) for mask in masks
            ]
        return cls(layout, cells, *areas * (layout.mpp**2 / 1e6))

    @cached_property
    def on_tissue(self) -> np.ndarray:
        """Glass casts no vote."""
        cell_mm2 = (self.layout.cell_px * self.layout.mpp) ** 2 / 1e6
        return (self.tissue >= _VOTING_SHARE * cell_mm2) & (self.tissue.sum() >= _LEAST_TISSUE_MM2)

    @cached_property
    def blurred(self) -> np.ndarray:
        return quality.blurred(self.cells.looks, self.on_tissue)

    @cached_property
    def votes(self) -> Tensor:
        return torch.from_numpy(self.on_tissue & ~self.blurred).float()

    def in_fields(self, values: np.ndarray | Tensor) -> Tensor:
        return cpel.field_sums(torch.as_tensor(values), self.layout.field_cells)

    def evidence(self) -> Tensor:
        """(2, scales, rows of fields, columns of fields); see `cpel.evidence`."""
        logits, shares = torch.from_numpy(self.cells.logits), torch.from_numpy(self.cells.shares)
        return cpel.evidence(logits, shares, self.votes, self.layout.field_cells)

    def field_logits(self, description: Description) -> Tensor:
        """Each field's calibrated log odds at its worst scale; -inf for a field of glass."""
        lines = [scale.calibration for scale in description.scales if scale.name in self.layout.scales]
        by_scale = [
            line.cpel * by_cpel + line.attention * by_attention + line.intercept
            for line, by_cpel, by_attention in zip(lines, *self.evidence(), strict=True)
        ]
        return torch.stack(by_scale).amax(0).masked_fill(self.in_fields(self.votes) == 0, -torch.inf)

    def score(self, description: Description) -> float | None:
        if not self.votes.any():
            return None
        return float(
            cpel.image_logit(self.field_logits(description), self.votes, self.layout.field_cells).sigmoid()
        )
