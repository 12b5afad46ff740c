"""A picture too large to hold, as the writers of PNG, TIFF and Zarr take it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from napari_hcrf import __version__
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.progress import OnProgress

SOFTWARE = "napari-hcrf"
"""Opens the description of every exported picture, which is how an import knows a prediction."""

_LEVEL_FACTOR = 4
_SMALLEST_LEVEL_PX = 512
_STRIP_PX = 4096
"""Tiles are read several at a time, as each read has a fixed cost. A multiple of every tile's side."""


@dataclass(frozen=True)
class Picture:
    read: Callable[[Box, int], np.ndarray]
    """uint8 pixels of a box, on a grid whose pixels span a number of level-0 pixels."""
    shape: Shape
    spacing_um: Pair | None
    name: str
    caption: str
    rgb: bool = False

    @property
    def description(self) -> str:
        caption = self.caption.replace("µ", "u")  # TIFF and PNG hold little more than ASCII
        return re.sub(r"[^ -~]", "?", f"{SOFTWARE} {__version__} {self.name}. {caption}")

    @property
    def steps(self) -> list[int]:
        """The step of each level of a pyramid."""
        steps = [1]
        while max(self.shape) > steps[-1] * _SMALLEST_LEVEL_PX:
            steps.append(steps[-1] * _LEVEL_FACTOR)
        return steps

    def level(self, step: int) -> Box:
        return Box(0, 0, -(-self.shape[0] // step), -(-self.shape[1] // step))

    def tiles(self, step: int, side: int, progress: OnProgress) -> Iterator[tuple[Box, np.ndarray]]:
        """One level's tiles, row by row, with the progress of the whole pyramid."""
        level, number = self.level(step), self.steps.index(step)
        for top in range(0, level.bottom, side):
            progress(1 - (1 - top / level.bottom * 3 / 4) / _LEVEL_FACTOR**number)
            for strip in Box(top, 0, top + side, level.right).clip(level).tiles(_STRIP_PX):
                pixels = self.read(strip, step)
                yield from ((box, pixels[box.within(strip).slices]) for box in strip.tiles(side))
