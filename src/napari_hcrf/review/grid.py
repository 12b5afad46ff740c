"""The grid that whole-slide work on marks is done on."""

from collections.abc import Iterable
from typing import NamedTuple

from napari_hcrf.geometry import Box, Pair, Shape, on_grid
from napari_hcrf.store.run import Run

_MPP = 3.68
_TILE_PX = 1024


class Grid(NamedTuple):
    mpp: float
    step: Pair
    """The level-0 pixels that one of its pixels spans."""
    shape: Shape
    tile_px: int

    @classmethod
    def of_run(cls, run: Run) -> "Grid":
        return cls(run.layout.mpp, run.layout.step, run.layout.shape, run.layout.tile_px)

    @classmethod
    def of(cls, run: Run | None, shape: Shape, spacing_um: Pair | None) -> "Grid":
        """The run's own or, without one, a like grid. Without a pixel size either, its step is 4."""
        if run is not None:
            return cls.of_run(run)
        step = (_MPP / spacing_um[0], _MPP / spacing_um[1]) if spacing_um else (4.0, 4.0)
        return cls(_MPP, step, on_grid(Box.of(shape), step).shape, _TILE_PX)

    @property
    def pixel_mm2(self) -> float:
        return self.mpp**2 / 1e6

    def tiles(self, boxes: Iterable[Box] | None = None, margin_px: int = 0) -> list[Box]:
        """Its whole tiles: all, or those within a margin of some level-0 boxes."""
        whole = Box.of(self.shape)
        if boxes is None:
            return list(whole.tiles(self.tile_px))
        near = {on_grid(box, self.step).grow(margin_px).align(self.tile_px).clip(whole) for box in boxes}
        return sorted({tile for box in near for tile in box.tiles(self.tile_px)})
