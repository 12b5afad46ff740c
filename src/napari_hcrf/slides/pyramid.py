"""A slide as lazy dask arrays, for viewers. Analysis and exports use `Slide.read`, which hides no error."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.colour import to_display
from napari_hcrf.slides.slide import Slide

CHUNK = 512
# More chunks than this along a side make dask slow to slice.
MAX_CHUNKS = 256
COARSEST_SIDE = 1024
SMALLEST_HATCH = 64
HATCH_GREYS = np.array([[70] * 3, [130] * 3], np.uint8)


def lazy_levels(slide: Slide) -> list[da.Array]:
    """sRGB levels, each half the size of the one before. What cannot be read is hatched, with a warning.

    A viewer stretches every level over the whole image, so each is resampled to span it exactly.
    """
    shapes = [slide.shape]
    while max(shapes[-1]) > COARSEST_SIDE:
        shapes.append((math.ceil(shapes[-1][0] / 2), math.ceil(shapes[-1][1] / 2)))
    display = to_display(slide.source.icc_profile)
    levels = []
    for number, shape in enumerate(shapes):
        side = CHUNK * math.ceil(max(shape) / CHUNK / MAX_CHUNKS)
        level, meta = _Level(slide, shape, display), np.empty((0, 0, 0), np.uint8)
        levels.append(da.from_array(level, (side, side, 3), _name(slide, number), fancy=False, meta=meta))
    return levels


def is_level_0(array: Any, slide: Slide) -> bool:
    """Whether this is the slide's own finest lazy level, and not something computed from it."""
    return getattr(array, "name", None) == _name(slide, 0)


def _name(slide: Slide, level: int) -> str:
    return f"slide-{slide.fingerprint}-{level}"


class _Level:
    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, slide: Slide, shape: Shape, display: Callable[[np.ndarray], np.ndarray]) -> None:
        self._slide, self._display = slide, display
        self._step = slide.shape[0] / shape[0], slide.shape[1] / shape[1]
        self.shape = (*shape, 3)

    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        rows, columns, channels = (*key, slice(None), slice(None))[:3]
        (top, bottom, down), (left, right, across) = _span(rows, self.shape[0]), _span(columns, self.shape[1])
        return self._read(Box(top, left, bottom, right), CHUNK)[down, across, channels]

    def _read(self, box: Box, side: int) -> np.ndarray:
        try:
            return self._display(self._slide.read(box, self._step))
        except SlideError as error:
            if side <= SMALLEST_HATCH or not isinstance(error, UnreadableRegionError):
                warnings.warn(str(error), stacklevel=1)
                diagonal = np.arange(box.top, box.bottom)[:, None] + np.arange(box.left, box.right)
                return HATCH_GREYS[diagonal // 8 % 2]
        pixels = np.empty((*box.shape, 3), np.uint8)
        for part in box.tiles(side // 2):
            pixels[part.within(box).slices] = self._read(part, side // 2)
        return pixels


def _span(index: slice | int, size: int) -> tuple[int, int, slice | int]:
    """The pixels that an index touches, and the index within them."""
    picked = range(size)[index]
    if isinstance(picked, int):
        return picked, picked + 1, 0
    if not picked:
        return 0, 0, slice(None)
    return min(picked[0], picked[-1]), max(picked[0], picked[-1]) + 1, slice(None, None, picked.step)
