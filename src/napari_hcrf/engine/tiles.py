"""From the networks' outputs to what is stored for one tile."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.engine.plan import Plan
from napari_hcrf.engine.squares import inference_for
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf import potentials as hcrf
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.hcrf.smoothing import smooth
from napari_hcrf.models.description import Description, Detector, Scale
from napari_hcrf.models.roles import Role
from napari_hcrf.models.runner import Runner
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.run import CERTAIN, UNREADABLE, Maps


class TileAnalysis:
    """Each tile is computed with a halo as wide as any value can travel, so there are no seams."""

    def __init__(self, slide: Slide, plan: Plan, runner: Runner) -> None:
        self.plan, self.description, self.device = plan, runner.description, runner.device
        self.scales = [scale for scale in self.description.scales if scale.name in plan.layout.scales]
        self.detectors = self.description.detectors(plan.layout.scales)
        self.inferences = [inference_for(slide, plan, runner, scale) for scale in self.scales]
        self.halo = hcrf_halo(self.description)

    def __call__(self, tile: Box) -> tuple[Maps, np.ndarray, Cells]:
        """The tile's maps, its four potentials in hundredths, and its cells. All are 0 on bare glass."""
        cell = self.description.cell_px
        occupied = Box.around(self.plan.tissue(tile) | self.plan.unreadable(tile))
        part = occupied.shift(tile.top, tile.left).align(cell).clip(tile)
        maps, hundredths, cells = self._analyse(part)
        return (
            Maps(*_placed(np.stack(maps), part, tile)),
            _placed(hundredths, part, tile),
            Cells.unstack(
                _placed(cells.stack(), part.scale(1 / cell), tile.scale(1 / cell)), len(self.detectors)
            ),
        )

    @torch.inference_mode()
    def _analyse(self, tile: Box) -> tuple[Maps, np.ndarray, Cells]:
        description, cell = self.description, self.description.cell_px
        whole_cells = tile.align(cell)
        needed = whole_cells.grow(self.halo).align(description.patch_px).clip(self.plan.bounds)
        area = needed.align(cell)
        seen = [inference(whole_cells, area, needed) for inference in self.inferences]

        unreadable = np.logical_or.reduce([self.plan.unreadable(area), *(each.unreadable for each in seen)])
        tissue = self.plan.tissue(area) & ~unreadable
        valid = torch.from_numpy(tissue).to(self.device).float()
        logits = {scale.name: each.logits for scale, each in zip(self.scales, seen, strict=True)}
        by_detector, votes = zip(*(self._detect(each, logits, valid) for each in self.detectors), strict=True)
        potentials = hcrf.highest(by_detector)
        fused = hcrf.weighted(potentials, description.potential_weights)
        probabilities = torch.stack([fused.sigmoid() * valid, smooth(fused, valid, description.smoothing)])

        own = tile.within(area).slices
        probability, smoothed = (probabilities[:, *own] * CERTAIN).short().cpu().numpy().view(np.uint16)
        content = np.where(unreadable[own], UNREADABLE, tissue[own]).astype(np.uint16)
        hundredths = (torch.stack(potentials)[:, *own].sigmoid() * valid[own] * 100).byte().cpu().numpy()
        shares = functional.avg_pool2d(
            torch.stack([each.pixel_unary for each in by_detector]).sigmoid() * valid, cell
        )
        own = whole_cells.within(area).scale(1 / cell).slices
        cells = Cells(
            torch.cat(votes)[:, *own].cpu().numpy(), shares[:, *own].cpu().numpy(), seen[-1].looks[:, *own]
        )
        return Maps(probability, smoothed, content), hundredths, cells

    def _detect(
        self, detector: Detector, logits: dict[str, Tensor], valid: Tensor
    ) -> tuple[hcrf.Potentials, Tensor]:
        """A detector's potentials and its cells' log odds, from each scale's planes."""
        by_scale, votes = [], []
        for scale in (each for each in self.scales if each.name in detector.weights):
            pixel, patches, classifier = (_planes(scale, logits[scale.name], role) for role in detector.head)
            patches = tissue_mean(patches, valid, self.description.patch_px)
            weights = (scale.unary_weights, scale.binary_weights) if len(patches) > 1 else ((1,), (1,))
            by_scale.append(hcrf.potentials(pixel[0], list(patches), valid, *weights))
            votes.append(tissue_mean(classifier, valid, self.description.cell_px))
        shares = list(detector.weights.values())
        return hcrf.blended(by_scale, shares, detector.shift), hcrf.weighted(votes, shares)


def hcrf_halo(description: Description) -> int:
    """How far a value can travel through the potentials and the smoothing, in grid pixels."""
    patch, reach = description.patch_px, description.smoothing.reach_px
    return max((math.ceil(reach / patch) + 1) * patch, reach + hcrf.PIXEL_WINDOW // 2)


def tissue_mean(planes: Tensor, valid: Tensor, size: int) -> Tensor:
    """The mean over the tissue in each square; 0 where there is none."""
    return functional.avg_pool2d(planes * valid, size) / functional.avg_pool2d(valid[None], size).clamp_min(
        1e-9
    )


def _placed(planes: np.ndarray, part: Box, whole: Box) -> np.ndarray:
    placed = np.zeros((len(planes), *whole.shape), planes.dtype)
    placed[:, *part.within(whole).slices] = planes
    return placed


def _planes(scale: Scale, logits: Tensor, role: Role) -> Tensor:
    return torch.stack([plane for plane, own in zip(logits, scale.roles, strict=True) if own == role])
