"""An open image: RGB pixels at any resolution, and the size of a pixel."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np
from PIL import Image

from napari_hcrf.errors import UnknownScaleError
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.settings import Settings

ScaleSource = Literal["file", "layer", "mpp", "magnification"]

# A level this much coarser than the request is enlarged rather than reading the next, 16 times larger.
LEVEL_TOLERANCE = 1.15


class Source(Protocol):
    """A back end. `read` may be called from several threads at once."""

    shapes: list[Shape]
    """Rows and columns of each level, finest first."""

    spacing_um: Pair | None
    """Height and width of a level-0 pixel, or None when the file states none that can be believed."""

    def read(self, level: int, box: Box) -> np.ndarray:
        """uint8 RGB of a box inside the level. Raises UnreadableRegionError for damaged data."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Slide:
    source: Source
    name: str
    fingerprint: str
    """Hex digest of the content, the same after a move or a rename."""
    path: Path | None = None
    spacing_um: Pair | None = None
    scale_source: ScaleSource | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    @property
    def shape(self) -> Shape:
        return self.source.shapes[0]

    def scaled(self, settings: Settings) -> "Slide":
        """This slide with the pixel size that the user gave, if any."""
        mpp = settings.given_mpp
        if mpp is None:
            return self
        given: ScaleSource = "magnification" if settings.mpp is None else "mpp"
        return replace(self, spacing_um=(mpp, mpp), scale_source=given)

    def known_spacing_um(self) -> Pair:
        if self.spacing_um is None:
            raise UnknownScaleError(f"{self.name} has no pixel size. Give --mpp or --magnification.")
        return self.spacing_um

    def step_at(self, mpp: float) -> Pair:
        """How many level-0 pixels one pixel of `mpp` spans, down and across."""
        down, across = self.known_spacing_um()
        return mpp / down, mpp / across

    def shape_at(self, step: Pair) -> Shape:
        return Box.of(self.shape).scale((1 / step[0], 1 / step[1])).shape

    def read(self, box: Box, step: Pair = (1.0, 1.0)) -> np.ndarray:
        """uint8 RGB of `box`, on a grid whose pixels span `step` level-0 pixels. Off the slide is white.

        The filter is centred on the grid's own pixels and sees past the box, so a pixel's value does
        not depend on the box that it is read in.
        """
        inside = box.clip(Box.of(self.shape_at(step)))
        if inside == box and box.area:
            return self._resample(box, step)
        pixels = np.full((*box.shape, 3), 255, np.uint8)
        if inside.area:
            pixels[inside.within(box).slices] = self._resample(inside, step)
        return pixels

    def _resample(self, box: Box, step: Pair) -> np.ndarray:
        level, factor = self._level_for(step)
        bounds = Box.of(self.source.shapes[level])
        down, across = step[0] / factor[0], step[1] / factor[1]
        if down == across == 1:
            return self.source.read(level, box)
        needed = box.scale((down, across)).grow(math.ceil(2 * max(down, across, 1)) + 1)
        present = needed.clip(bounds)
        pixels = self.source.read(level, present)
        if present != needed:
            top, left, bottom, right = present.within(needed)
            margins = (top, needed.shape[0] - bottom), (left, needed.shape[1] - right), (0, 0)
            pixels = np.pad(pixels, margins, mode="edge")
        area = (
            box.left * across - needed.left,
            box.top * down - needed.top,
            box.right * across - needed.left,
            box.bottom * down - needed.top,
        )
        return np.array(Image.fromarray(pixels).resize(box.shape[::-1], Image.Resampling.BICUBIC, area))

    def _level_for(self, step: Pair) -> tuple[int, Pair]:
        factors = [(self.shape[0] / rows, self.shape[1] / columns) for rows, columns in self.source.shapes]
        fine_enough = [
            level
            for level, (down, across) in enumerate(factors)
            if down <= step[0] * LEVEL_TOLERANCE and across <= step[1] * LEVEL_TOLERANCE
        ]
        level = max(fine_enough, default=0)
        return level, factors[level]
