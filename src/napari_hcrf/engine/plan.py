"""Lay a grid and tiles over a slide, and choose the windows that the networks see."""

from dataclasses import dataclass

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.models.description import Description
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue import Survey, survey
from napari_hcrf.store.records import Layout
from napari_hcrf.store.region import Region

SURVEY_MPP = 14.72


def layout_for(slide: Slide, description: Description, tile_cells: int | None = None) -> Layout:
    step = slide.step_at(description.mpp)
    return Layout(
        mpp=description.mpp,
        step=step,
        shape=slide.shape_at(step),
        tile_px=(tile_cells or description.tile_cells) * description.cell_px,
        cell_px=description.cell_px,
        field_cells=description.field_cells,
        scales=tuple(scale.name for scale in description.scales_for(max(slide.known_spacing_um()))),
        threshold=description.threshold,
    )


@dataclass(frozen=True)
class Plan:
    """Boxes are in grid pixels."""

    layout: Layout
    survey: Survey
    survey_px: int
    """Grid pixels to a pixel of the survey."""

    @classmethod
    def make(cls, slide: Slide, layout: Layout) -> "Plan":
        survey_px = max(1, round(SURVEY_MPP / layout.mpp))
        return cls(layout, survey(slide, layout.mpp * survey_px), survey_px)

    @property
    def bounds(self) -> Box:
        """The image, made up to whole cells with glass."""
        return Box.of(self.layout.shape).align(self.layout.cell_px)

    def tissue(self, box: Box) -> np.ndarray:
        return self._on_grid(self.survey.tissue, box)

    def unreadable(self, box: Box) -> np.ndarray:
        return self._on_grid(self.survey.unreadable, box)

    def tiles(self, region: Region | None) -> list[Box]:
        """The tiles that hold anything but glass, and touch the region."""
        occupied = self.survey.tissue | self.survey.unreadable
        return [
            tile
            for tile in Box.of(self.layout.shape).tiles(self.layout.tile_px)
            if occupied[tile.scale(1 / self.survey_px).slices].any()
            and (region is None or region.mask(tile, self.layout.step).any())
        ]

    def _on_grid(self, surveyed: np.ndarray, box: Box) -> np.ndarray:
        mask = np.zeros(box.shape, bool)
        inside = box.clip(Box.of(self.layout.shape))
        coarse = inside.scale(1 / self.survey_px)
        enlarged = surveyed[coarse.slices].repeat(self.survey_px, 0).repeat(self.survey_px, 1)
        mask[inside.within(box).slices] = enlarged[inside.within(coarse.scale(self.survey_px)).slices]
        return mask


def cover(mask: np.ndarray, halo: float) -> list[Box]:
    """Disjoint boxes that hold all of `mask`, cut wherever that saves more glass than the halos add."""
    box = Box.around(mask)
    if not box.area:
        return []

    def cost(part: Box) -> float:
        return (part.shape[0] + 2 * halo) * (part.shape[1] + 2 * halo) if part.area else 0

    def tighten(part: Box) -> Box:
        return Box.around(mask[part.slices]).shift(part.top, part.left)

    def split(whole: Box) -> list[Box]:
        top, left, bottom, right = whole
        cuts = [(Box(top, left, at, right), Box(at, left, bottom, right)) for at in range(top + 2, bottom, 2)]
        cuts += [
            (Box(top, left, bottom, at), Box(top, at, bottom, right)) for at in range(left + 2, right, 2)
        ]
        options = [[whole], *([tighten(first), tighten(second)] for first, second in cuts)]
        best = min(options, key=lambda parts: sum(map(cost, parts)))
        return best if len(best) == 1 else [piece for part in best for piece in split(part)]

    return [box] if mask[box.slices].mean() > 0.85 else split(box)
