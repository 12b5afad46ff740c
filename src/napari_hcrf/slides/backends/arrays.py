"""The back end for pixels that are already arrays: NumPy, dask or zarr."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.stored import decoding
from napari_hcrf.slides.colour import Channels, is_one_picture, sample_of
from napari_hcrf.slides.limits import NotOnePictureError, check_shape
from napari_hcrf.slides.source import Source


def guess_axes(shape: Sequence[int]) -> str:
    """Axes of a bare array: Y, X, S for colour samples, C for stacked channels, Q for one of length 1."""
    axes = ["Q"] * len(shape)
    rest = list(range(len(shape)))
    while len(rest) > 2 and shape[rest[0]] == 1 and (len(rest) > 3 or shape[rest[-1]] > 4):
        rest.pop(0)
    if len(rest) == 3 and shape[rest[-1]] in (1, 3, 4):
        axes[rest.pop()] = "S"
    elif len(rest) == 3 and shape[rest[0]] == 3:
        axes[rest.pop(0)] = "C"
    if len(rest) != 2:
        raise NotOnePictureError(f"its shape is {tuple(shape)}, which is not that of one RGB picture")
    axes[rest[0]], axes[rest[1]] = "Y", "X"
    return "".join(axes)


class ArraySource(Source):
    """Levels that share `axes`. Of a stack that is not three channels, the first plane is shown as grey."""

    def __init__(self, levels: Sequence[Any], axes: str) -> None:
        self.arrays, self.axes = list(levels), axes
        self.shapes = [(level.shape[axes.index("Y")], level.shape[axes.index("X")]) for level in levels]
        check_shape(self.shapes[0])
        sizes = dict(zip(axes, levels[0].shape, strict=True))
        self._colour_axis = "S" if "S" in axes else "C" if sizes.get("C") == 3 else None
        sample = partial(sample_of, partial(self.samples, -1), self.shapes[-1])
        self.channels = Channels.fitting(np.dtype(levels[0].dtype), sample)
        if self._colour_axis == "C":
            self.brightfield = is_one_picture(self.channels.to_rgb(sample()))
        else:
            self.brightfield = sizes.get("S", 1) >= 3
        planes = math.prod(size for axis, size in sizes.items() if axis not in "YXSC")
        if self.brightfield and planes > 1:
            raise NotOnePictureError(f"it holds {planes} pictures; save the one to analyse by itself")

    def samples(self, level: int, box: Box) -> np.ndarray:
        """(rows, columns, channels) as stored."""
        picks = {"Y": box.slices[0], "X": box.slices[1], self._colour_axis: slice(None)}
        with decoding():
            pixels = np.asarray(self.arrays[level][tuple(picks.get(axis, 0) for axis in self.axes)])
        kept = [axis for axis in self.axes if axis in picks]
        return np.atleast_3d(pixels.transpose([kept.index(axis) for axis in picks if axis is not None]))

    def read(self, level: int, box: Box) -> np.ndarray:
        return np.array(self.channels.to_rgb(self.samples(level, box)), order="C")

    def __getstate__(self) -> bytes:
        # Lazy arrays may hold lambdas, which plain pickle refuses.
        import cloudpickle

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state))
