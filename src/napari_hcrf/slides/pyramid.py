"""A slide as lazy dask arrays, for viewers."""

import math
import secrets
from collections.abc import Callable
from functools import partial

import dask.array as da
import numpy as np

from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.slide import Slide

CHUNK = 512
COARSEST_SIDE = 1024


def lazy_levels(slide: Slide) -> list[da.Array]:
    """RGB levels, each half the size of the one before.

    A viewer stretches every level over the whole image, so each is resampled to span it exactly.
    """
    shapes = [slide.shape]
    while max(shapes[-1]) > COARSEST_SIDE:
        shapes.append((math.ceil(shapes[-1][0] / 2), math.ceil(shapes[-1][1] / 2)))
    steps = [(slide.shape[0] / rows, slide.shape[1] / columns) for rows, columns in shapes]
    return [_lazy(partial(slide.read, step=step), shape) for step, shape in zip(steps, shapes, strict=True)]


def _lazy(read: Callable[[Box], np.ndarray], shape: Shape) -> da.Array:
    meta = np.empty((0, 0, 0), np.uint8)
    name = f"slide-{secrets.token_hex(8)}"
    return da.from_array(_Level(read, shape), (CHUNK, CHUNK, 3), name, fancy=False, meta=meta)


class _Level:
    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, read: Callable[[Box], np.ndarray], shape: Shape) -> None:
        self._read = read
        self.shape = (*shape, 3)

    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        rows, columns, channels = (*key, slice(None), slice(None))[:3]
        (top, bottom, down), (left, right, across) = _span(rows, self.shape[0]), _span(columns, self.shape[1])
        return self._read(Box(top, left, bottom, right))[down, across, channels]


def _span(index: slice | int, size: int) -> tuple[int, int, slice | int]:
    """The pixels that an index touches, and the index within them."""
    picked = range(size)[index]
    if isinstance(picked, int):
        return picked, picked + 1, 0
    if not picked:
        return 0, 0, slice(None)
    return min(picked[0], picked[-1]), max(picked[0], picked[-1]) + 1, slice(None, None, picked.step)
