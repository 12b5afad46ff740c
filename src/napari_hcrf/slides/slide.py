"""An open image: RGB pixels at any resolution, and the size of a pixel."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

import numpy as np

from napari_hcrf.errors import SlideError, UnknownScaleError
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.settings import Settings
from napari_hcrf.slides.resample import filter_for, resample
from napari_hcrf.slides.source import Source

ScaleSource = Literal["file", "layer", "mpp", "magnification"]

# A level this much coarser than the request is enlarged rather than reading the next, 16 times larger.
LEVEL_TOLERANCE = 1.15
# The most level pixels along a side that one step of resampling holds.
PIECE = 2560


@dataclass(frozen=True)
class Slide:
    source: Source
    name: str
    fingerprint: str
    """Hex digest of the content, the same after a move or a rename."""
    path: Path | None = None
    spacing_um: Pair | None = None
    scale_source: ScaleSource | None = None
    opener: Callable[[], "Slide"] | None = field(default=None, repr=False, compare=False)
    """Opens the file afresh. Sources without one can be pickled."""
    source_mpp: float | None = None
    """If given, coarser pixels are made from the level that a read at this size would use."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __deepcopy__(self, _: object) -> Self:
        # napari copies a layer's metadata when the layer is duplicated, and open files cannot be copied.
        return self

    @property
    def shape(self) -> Shape:
        return self.source.shapes[0]

    @property
    def origin(self) -> Shape:
        return self.source.origin

    @property
    def properties(self) -> Mapping[str, str]:
        return self.source.properties

    @property
    def reopen(self) -> Callable[[], "Slide"]:
        """A picklable call that gives this slide, with its name and pixel size, in another process."""
        identity = self.name, self.fingerprint, self.path, self.spacing_um, self.scale_source
        if self.opener is None:
            return partial(Slide, self.source, *identity)
        return partial(_reopen, self.opener, *identity)

    @cached_property
    def factors(self) -> list[Pair]:
        """How many level-0 pixels a pixel of each level spans, from the levels' own sizes."""
        return [level_factor(self.shape, shape) for shape in self.source.shapes]

    def scaled(self, settings: Settings) -> "Slide":
        """This slide with the pixel size that the user gave, if it states none or theirs is forced."""
        mpp = settings.for_size(self.spacing_um).given_mpp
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
        level = self._level_for(step)
        shape, factor = self.source.shapes[level], self.factors[level]
        ratio = step[0] / factor[0], step[1] / factor[1]
        if ratio == (1, 1) and box.clip(Box.of(shape)) == box:
            return self.source.read(level, box)
        side = max(int(PIECE / max(*ratio, 1)), 1)
        pixels = np.empty((*box.shape, 3), np.uint8)
        for place in Box.of(box.shape).tiles(side):
            piece = place.shift(box.top, box.left)
            down = filter_for(piece.top, piece.bottom, ratio[0], shape[0])
            across = filter_for(piece.left, piece.right, ratio[1], shape[1])
            needed = Box(down.first, across.first, down.last, across.last)
            resample(self.source.read(level, needed), down, across, pixels[place.slices])
        return pixels

    def level_mpp(self, mpp: float) -> Pair:
        """The pixel size of the level that a read at `mpp` draws on, down and across."""
        step = self.step_at(mpp)
        down, across = self.factors[self._level_for(step)]
        return mpp * down / step[0], mpp * across / step[1]

    def _level_for(self, step: Pair) -> int:
        if self.source_mpp is not None:
            step = min(step, self.step_at(self.source_mpp))
        fine_enough = [
            level
            for level, (down, across) in enumerate(self.factors)
            if down <= step[0] * LEVEL_TOLERANCE and across <= step[1] * LEVEL_TOLERANCE
        ]
        return max(fine_enough, default=0)


def level_factor(full: Shape, level: Shape) -> Pair:
    """Scanners shrink by a whole factor and round the size; other levels are taken to span the image."""
    measured = max(full) / max(level)
    for whole in (2 ** round(math.log2(measured)), round(measured)):
        if whole and all(abs(a / whole - b) < 1 for a, b in zip(full, level, strict=True)):
            return whole, whole
    return full[0] / level[0], full[1] / level[1]


def _reopen(
    opener: Callable[[], Slide],
    name: str,
    fingerprint: str,
    path: Path | None,
    spacing_um: Pair | None,
    scale_source: ScaleSource | None,
) -> Slide:
    slide = opener()
    if slide.fingerprint != fingerprint:
        slide.source.close()
        raise SlideError(f"{name} has changed since it was opened. Open it again.")
    return replace(slide, name=name, path=path, spacing_um=spacing_um, scale_source=scale_source)
