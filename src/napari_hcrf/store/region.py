"""The part of a slide that a user asked about."""

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ConfigDict, FiniteFloat

from napari_hcrf.geometry import Box, Pair


class Region(BaseModel):
    """A union of polygons. Corners are (row, column) in level-0 pixels, (0, 0) being the slide's corner."""

    model_config = ConfigDict(frozen=True)

    polygons: tuple[tuple[tuple[FiniteFloat, FiniteFloat], ...], ...]

    @classmethod
    def of(cls, box: Box) -> "Region":
        top, left, bottom, right = box
        return cls(polygons=(((top, left), (top, right), (bottom, right), (bottom, left)),))

    def mask(self, box: Box, step: Pair) -> np.ndarray:
        """Which pixels of `box` lie inside, on a grid whose pixels span `step` level-0 pixels."""
        canvas = Image.new("1", box.shape[::-1])
        for polygon in self.polygons:
            corners = np.floor(np.array(polygon) / step) - (box.top, box.left)
            ImageDraw.Draw(canvas).polygon(corners[:, ::-1].ravel().tolist(), fill=1)
        return np.array(canvas)
