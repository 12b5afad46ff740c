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
from napari_hcrf.slides.tissue import quality
from napari_hcrf.slides.tissue.flaws import Flaw
from napari_hcrf.slides.tissue.looks import Looks
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import TISSUE, UNREADABLE, Run

_VOTING_SHARE = 0.1
_SAMPLED_SHARE = 0.3
_LEAST_TISSUE_MM2 = 0.005


@dataclass(frozen=True)
class Tally:
    """Arrays have a value for each cell. Areas are in mm², within the part that was asked about."""

    layout: Layout
    cells: Cells
    tissue: np.ndarray
    attention: np.ndarray
    confident: np.ndarray
    unreadable: np.ndarray

    @classmethod
    def gather(cls, run: Run, tiles: list[Box], region: Region | None, confident_from: float) -> "Tally":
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

    @property
    def cell_mm2(self) -> float:
        return (self.layout.cell_px * self.layout.mpp) ** 2 / 1e6

    @cached_property
    def on_tissue(self) -> np.ndarray:
        """Glass casts no vote."""
        return (self.tissue >= _VOTING_SHARE * self.cell_mm2) & (self.tissue.sum() >= _LEAST_TISSUE_MM2)

    @cached_property
    def sampled(self) -> np.ndarray:
        """The cells with enough tissue for their looks to be those of tissue."""
        return self.tissue >= _SAMPLED_SHARE * self.cell_mm2

    @cached_property
    def flaws(self) -> np.ndarray:
        """Each cell's `Flaw`."""
        return quality.flaws(Looks(*self.cells.looks)) * self.sampled

    @cached_property
    def votes(self) -> Tensor:
        """1 for the cells that can call cancer: tissue without a flaw."""
        return torch.from_numpy(self.on_tissue & (self.flaws == Flaw.NONE)).float()

    @property
    def sound_centres_um(self) -> np.ndarray:
        """(row, column) of the middle of each cell that is mostly tissue and has no flaw."""
        sound = (self.tissue >= self.cell_mm2 / 2) & (self.flaws == Flaw.NONE)
        return (np.argwhere(sound) + 0.5) * self.layout.cell_px * self.layout.mpp

    def in_fields(self, values: np.ndarray | Tensor) -> Tensor:
        return cpel.field_sums(torch.as_tensor(values), self.layout.field_cells)

    def evidence(self, with_flawed: bool = False) -> Tensor:
        """(3, detectors, rows of fields, columns of fields); see `cpel.evidence`."""
        logits, shares = torch.from_numpy(self.cells.logits), torch.from_numpy(self.cells.shares)
        return cpel.evidence(logits, shares, self._voters(with_flawed), self.layout.field_cells)

    def field_logits(self, description: Description, with_flawed: bool = False) -> Tensor:
        """Each field's calibrated log odds by its worst detector; -inf where no cell votes."""
        lines = [detector.calibration for detector in description.detectors(self.layout.scales)]
        by_detector = [
            torch.tensordot(torch.tensor(line.slopes), evidence, 1) + line.intercept
            for line, evidence in zip(lines, self.evidence(with_flawed).unbind(1), strict=True)
        ]
        return (
            torch.stack(by_detector)
            .amax(0)
            .masked_fill(self.in_fields(self._voters(with_flawed)) == 0, -torch.inf)
        )

    def score(self, description: Description, with_flawed: bool = False) -> float | None:
        """That of the worst field, which no amount of other tissue can lower. None if no cell votes."""
        worst = self.field_logits(description, with_flawed).max()
        return float(worst.sigmoid()) if worst.isfinite() else None

    def _voters(self, with_flawed: bool) -> Tensor:
        return torch.from_numpy(self.on_tissue).float() if with_flawed else self.votes
