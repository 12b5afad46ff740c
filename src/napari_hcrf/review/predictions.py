"""A run's predictions at any zoom, quickly enough to follow the view."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError

import numpy as np
from cachetools import LRUCache

from napari_hcrf.geometry import Box, Step, as_pair
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.review.known import by_tile
from napari_hcrf.store.run import POTENTIALS, Maps, Run

_BYTES_PER_LEVEL = 80 << 20
_EMPTY = np.zeros((1, 1, 1), np.uint8)


class Predictions:
    """Keeps each tile that it reads as a pyramid. Any thread may call.

    Every level has a budget of its own, so roaming at high power never pushes the overview out.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.layout = run.layout
        self.versions: Counter[Box] = Counter()
        """How often each tile has been written since this was made."""
        self._levels: dict[int, LRUCache] = defaultdict(
            lambda: LRUCache(_BYTES_PER_LEVEL, getsizeof=lambda planes: planes.nbytes + 200)
        )
        self._cells: tuple[int, Cells] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def tile_written(self, tile: Box) -> None:
        with self._lock:
            self.versions.update(tile.align(self.layout.tile_px).clip(self.grid).tiles(self.layout.tile_px))

    def close(self) -> None:
        """Make long reads in other threads end early, with CancelledError."""
        self._closed = True

    @property
    def grid(self) -> Box:
        return Box.of(self.layout.shape)

    def stored(self, tile: Box) -> Maps:
        """Exact maps over a box of the grid, from disk."""
        if self._closed:
            raise CancelledError
        return self.run.maps(tile)

    def maps(self, box: Box, step: Step) -> Maps:
        """As CorrectedMask.maps, but zoomed out a pixel shows a point up to half its size from its centre."""
        planes = np.zeros((len(Maps._fields), *box.shape), np.uint16)
        return Maps(*self._sample(planes, lambda tile: np.stack(self.stored(tile)), box, step))

    def potentials(self, box: Box, step: Step) -> np.ndarray:
        planes = np.zeros((len(POTENTIALS), *box.shape), np.uint8)
        return self._sample(planes, self.run.potentials, box, step)

    def cells(self) -> Cells:
        with self._lock:
            version = self.versions.total()
        if self._cells is None or self._cells[0] != version:
            self._cells = version, self.run.cells()
        return self._cells[1]

    def _sample(
        self, planes: np.ndarray, read: Callable[[Box], np.ndarray], box: Box, step: Step
    ) -> np.ndarray:
        coarseness = min(*np.divide(as_pair(step), self.layout.step), self.layout.tile_px)
        level = max(math.floor(math.log2(coarseness)), 0)
        for tile, place, rows, columns in by_tile(self.layout, box, step):
            key = planes.dtype, tile, self.versions[tile]
            with self._lock:
                stored = self._levels[level].get(key)
            if stored is None:
                stored = self._keep(key, read(tile), level)
            if stored is not _EMPTY:
                planes[:, *place] = stored.take(rows >> level, axis=1).take(columns >> level, axis=2)
        return planes

    def _keep(self, key: tuple, planes: np.ndarray, wanted: int) -> np.ndarray:
        """Cache a tile at the wanted level and all coarser ones, as reading it is the slow part."""
        levels = range(wanted, self.layout.tile_px.bit_length())
        pyramid = (
            [_thinned(planes, 1 << level) for level in levels] if planes.any() else [_EMPTY] * len(levels)
        )
        with self._lock:
            for level, thinned in zip(levels, pyramid, strict=True):
                if thinned.nbytes < _BYTES_PER_LEVEL // 2:
                    self._levels[level][key] = thinned
        return pyramid[0]


def _thinned(planes: np.ndarray, factor: int) -> np.ndarray:
    for axis in (1, 2):
        planes = planes.take(np.arange(0, planes.shape[axis], factor) + factor // 2, axis, mode="clip")
    return planes
