"""Between a slide's level-0 pixels and QuPath's, which turns no picture and opens each scene alone."""

from typing import NamedTuple

import numpy as np
import shapely

from napari_hcrf.errors import SettingsError
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.orientation import stored_to_upright

WHOLE_SLIDE = 0
"""The scene that stands for all of them in their places."""


class QuPathFrame(NamedTuple):
    matrix: np.ndarray
    """Takes QuPath's (x, y, 1) to the slide's."""
    box: Box
    """What QuPath shows of the slide."""

    @classmethod
    def of(cls, shape: Shape, orientation: int, scenes: tuple[Box, ...], scene: int | None) -> "QuPathFrame":
        """`scene` counts from 1."""
        if (scene is None and len(scenes) > 1) or not 0 <= (scene or 0) <= max(len(scenes), 1):
            raise SettingsError(
                f"This slide has {max(len(scenes), 1)} scene(s), and QuPath opens each by itself. "
                f"Give one's number with --scene, or {WHOLE_SLIDE} for all of them in their places."
            )
        box = Box(*scenes[scene - 1]) if scene and scenes else Box.of(shape)
        matrix = stored_to_upright(orientation, shape)[[1, 0, 2]][:, [1, 0, 2]]
        matrix[:2, 2] += box.left, box.top
        return cls(matrix, box)

    def to_slide(self, geometry: shapely.Geometry) -> shapely.Geometry:
        return _transformed(geometry, self.matrix)

    def from_slide(self, polygon: shapely.Polygon) -> list[shapely.Polygon]:
        """The parts of a polygon that QuPath shows, in its pixels."""
        top, left, bottom, right = self.box
        shown = shapely.box(left, top, right, bottom)
        parts = (
            [polygon] if shown.covers(polygon.envelope) else shapely.get_parts(polygon.intersection(shown))
        )
        return [_transformed(part, np.linalg.inv(self.matrix)) for part in parts if part.area]


def _transformed(geometry: shapely.Geometry, matrix: np.ndarray) -> shapely.Geometry:
    if np.array_equal(matrix, np.eye(3)):
        return geometry
    return shapely.transform(geometry, lambda points: points @ matrix[:2, :2].T + matrix[:2, 2])
