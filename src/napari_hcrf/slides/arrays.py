"""The back end for pixels that are already arrays: NumPy, dask or zarr."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.slide import Source


class ArraySource(Source):
    def __init__(self, levels: Sequence[Any], spacing_um: Pair | None = None) -> None:
        self._levels = levels
        self.shapes = [(level.shape[0], level.shape[1]) for level in levels]
        self.spacing_um = spacing_um

    def read(self, level: int, box: Box) -> np.ndarray:
        return np.array(self._levels[level][box.slices])

    def close(self) -> None:
        """The arrays belong to the caller."""
