"""The part of a slide that a user asked about."""

import math

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat

from napari_hcrf.geometry import Box, Step
from napari_hcrf.geometry.raster import inside


class Region(BaseModel):
    """A union of polygons. Corners are (row, column) in level-0 pixels, (0, 0) being the slide's corner."""

    model_config = ConfigDict(frozen=True)

    polygons: tuple[tuple[tuple[FiniteFloat, FiniteFloat], ...], ...]

    @classmethod
    def of(cls, box: Box) -> "Region":
        top, left, bottom, right = box
        return cls(polygons=(((top, left), (top, right), (bottom, right), (bottom, left)),))

    @property
    def box(self) -> Box:
        """The level-0 pixels that it touches."""
        return _around(np.concatenate(self.polygons))

    def mask(self, box: Box, step: Step) -> np.ndarray:
        """Which pixels of `box` lie inside, on a grid whose pixels span `step` level-0 pixels."""
        mask = np.zeros(box.shape, bool)
        for polygon in filter(None, self.polygons):
            corners = np.divide(polygon, step)
            if (part := _around(corners).clip(box)).area:
                lines = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)[..., ::-1]
                mask[part.within(box).slices] |= inside(lines, part)
        return mask


def _around(corners: np.ndarray) -> Box:
    return Box(*map(math.floor, corners.min(axis=0)), *map(math.ceil, corners.max(axis=0)))
