"""Between the screen, napari's world and the slide's level-0 pixels.

On the slide, (0, 0) is the corner of the first pixel; napari puts that pixel's centre there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.store.region import Region

POWERS = 2, 5, 10, 20, 40
"""The objectives that have a key."""

_MARGIN = 0.15
_MAX_WINDOW_SIDE = 4096
_ELLIPSE_CORNERS = 96


class Window(NamedTuple):
    """The part of a slide that the overlay layers hold: a box of pixels that span `step` level-0 pixels."""

    box: Box
    step: int


class View:
    def __init__(self, viewer: Any, image: Any, shape: Shape) -> None:
        self.viewer, self.image, self.slide = viewer, image, Box.of(shape)

    def to_slide(self, world: Any) -> np.ndarray:
        position = np.zeros(self.image.ndim)
        position[-2:] = np.asarray(world)[-2:] / self._unit()
        return np.asarray(self.image.world_to_data(position))[-2:] + 0.5

    def to_world(self, point: Any) -> np.ndarray:
        return self._in_image_units(point) * self._unit()

    def from_screen(self, point: Any) -> Pair:
        row, column = self.to_slide(self.viewer.canvas_to_world(point)).tolist()
        return row, column

    def to_screen(self, points: np.ndarray) -> np.ndarray:
        """(row, column) on the canvas of level-0 points."""
        origin, down, across = map(self.from_screen, ((0, 0), (1, 0), (0, 1)))
        return (points - origin) @ np.linalg.inv(np.subtract([down, across], origin))

    def per_screen_px(self) -> float:
        """How many level-0 pixels one on screen spans."""
        return math.dist(self.from_screen((0, 0)), self.from_screen((1, 0)))

    def centre_on(self, point: Any) -> None:
        self.viewer.scene.camera.center = tuple(self.to_world(point)[self._displayed()])

    def box(self, overhang: int = 0) -> Box:
        """The level-0 pixels on screen, as far as `overhang` past the slide's edges."""
        corners = self._corners()
        on_screen = Box(*map(math.floor, corners.min(axis=0)), *map(math.ceil, corners.max(axis=0)))
        return on_screen.clip(self.slide.grow(overhang))

    def window(self, held: Window | None) -> Window:
        """The window that the view needs, at about a pixel for each on screen; `held` while it will do."""
        seen = self.box()
        if not seen.area or self.viewer.dims.ndisplay != 2:
            if held is not None:
                return held
            seen = self.slide
        step = 2 ** round(math.log2(max(self.per_screen_px(), 1)))
        while max(seen.shape) * (1 + 2 * _MARGIN) > _MAX_WINDOW_SIDE * step:
            step *= 2
        needed = seen.scale(1 / step)
        if held is not None and held.step == step and needed.clip(held.box) == needed:
            return held
        return Window(
            needed.grow(math.ceil(_MARGIN * max(needed.shape)) + 16).clip(self.slide.scale(1 / step)), step
        )

    def placement(self, window: Window) -> np.ndarray:
        """The affine matrix that lays a window's pixels on the image, however that is placed."""
        origin, down, across = (
            self._in_image_units((np.add(window.box[:2], offset) + 0.5) * window.step)
            for offset in ((0, 0), (1, 0), (0, 1))
        )
        return np.vstack([np.column_stack([down - origin, across - origin, origin]), (0, 0, 1)])

    def go_to(self, box: Box, least_px: float = 0) -> None:
        """Centre a level-0 box, with room around it and at least `least_px` level-0 pixels across."""
        centre = np.add(box[:2], box[2:]) / 2
        half = np.maximum(np.multiply(box.shape, 0.7), max(least_px, 16) / 2)
        size = np.ptp(
            [self.to_world(centre + half * signs) for signs in ((1, 1), (1, -1), (-1, 1), (-1, -1))], 0
        )
        self.centre_on(centre)
        self.viewer.scene.camera.zoom = float(np.min(self.viewer.canvas.size / size[self._displayed()]))

    def region_of(self, shapes: Any) -> Region | None:
        """The areas drawn in a Shapes layer. Lines enclose nothing."""
        polygons: list[tuple[Pair, ...]] = []
        for index in range(shapes.nshapes):
            corners, kind = np.asarray(shapes.data[index]), shapes.shape_type[index]
            if kind == "ellipse":
                angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)[:, None]
                first, second = corners[1] - corners[0], corners[3] - corners[0]
                corners = corners.mean(axis=0) + (first * np.cos(angles) + second * np.sin(angles)) / 2
            if kind in ("ellipse", "polygon", "rectangle"):
                world = (
                    np.asarray(shapes.data_to_world(corner))[-2:] * self._unit(shapes) for corner in corners
                )
                polygons.append(tuple(tuple(self.to_slide(point).tolist()) for point in world))
        return Region(polygons=tuple(polygons)) if polygons else None

    def _corners(self) -> np.ndarray:
        rows, columns = self.viewer.canvas.size
        corners = (0, 0), (0, columns), (rows, 0), (rows, columns)
        return np.array([self.from_screen(corner) for corner in corners])

    def _in_image_units(self, point: Any) -> np.ndarray:
        position = np.zeros(self.image.ndim)
        position[-2:] = np.asarray(point) - 0.5
        return np.asarray(self.image.data_to_world(position))[-2:]

    def _unit(self, layer: Any = None) -> np.ndarray:
        """World units in one of a layer's; they differ when one layer is in mm and another in µm."""
        world, own = self.viewer.layers.units, (self.image if layer is None else layer).units
        if world is None or tuple(world[-2:]) == tuple(own[-2:]):
            return np.ones(2)
        return np.array([(1 * ours).m_as(theirs) for ours, theirs in zip(own[-2:], world[-2:], strict=True)])

    def _displayed(self) -> slice:
        first, second = self.viewer.dims.displayed[-2:]
        return slice(None, None, 1 if first < second else -1)
