"""A run's predictions, with what was not analysed set apart, at any zoom."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError

import numpy as np
from cachetools import LRUCache

from napari_hcrf.geometry import Box, Step, as_pair, between, centres, uniform_value
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.store.records import Layout, Request
from napari_hcrf.store.run import POTENTIALS, TISSUE, UNREADABLE, Maps, Run

UNSEEN, UNFIT = UNREADABLE + 1, UNREADABLE + 2
"""Further values of `Maps.content`: what no analysis reached, and tissue that the model cannot speak of."""

_BYTES_PER_LEVEL = 80 << 20


class Predictions:
    """Keeps each tile that it reads as a pyramid. Any thread may call.

    Every level has a budget of its own, so roaming at high power never pushes the overview out.
    """

    def __init__(self, run: Run, requests: Sequence[Request] | None = None, withheld: bool = False) -> None:
        """It shows what `requests` covered, by default all; if `withheld`, only where the tissue is."""
        self.run, self.withheld = run, withheld
        self._requests = run.record.requests if requests is None else requests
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
        """The exact maps of one tile, from disk."""
        if self._closed:
            raise CancelledError
        is_stored = self.run.has_tile(tile)
        planes = np.stack(self.run.maps(tile)) if is_stored else np.zeros((3, *tile.shape), np.uint16)
        asked, analysed = np.zeros((2, *tile.shape), bool)
        for request in self._requests:
            covered = request.region.mask(tile, self.layout.step) if request.region else True
            asked |= covered
            # A request that ended has also cleared the glass, where no tile runs.
            is_glass = request.summary is not None and not is_stored and tile not in self.run.lost_tiles
            if (is_stored or is_glass) and self._speaks(request):
                analysed |= covered
        if self.withheld:
            planes[:2] = 0
        if not asked.all():
            planes *= asked
        if not analysed.all():
            planes[-1] = np.where(analysed, planes[-1], np.where(planes[-1] == TISSUE, UNFIT, UNSEEN))
        return Maps(*planes)

    def _speaks(self, request: Request) -> bool:
        """Whether finding nothing means anything. It does not in an image that the model turned down."""
        summary = request.summary or self.run.summary()
        speaks = summary is None or summary.is_assessable or summary.reason in ("unreadable", "no-tissue")
        return speaks and not self.run.is_other_stain

    def maps(self, box: Box, step: Step) -> Maps:
        """Maps for a view. Zoomed out, a pixel shows a point up to half its size from its centre."""
        planes = np.zeros((len(Maps._fields), *box.shape), np.uint16)
        return Maps(*self._sample(planes, lambda tile: np.stack(self.stored(tile)), box, step))

    def potentials(self, box: Box, step: Step) -> np.ndarray:
        planes = np.zeros((len(POTENTIALS), *box.shape), np.uint8)
        return planes if self.withheld else self._sample(planes, self.run.potentials, box, step)

    @property
    def version(self) -> int:
        """Rises whenever a tile is written."""
        with self._lock:
            return self.versions.total()

    def cells(self) -> Cells:
        version = self.version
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
            if stored.shape[1:] == (1, 1):
                planes[:, *place] = stored
            else:
                planes[:, *place] = stored.take(rows >> level, axis=1).take(columns >> level, axis=2)
        return planes

    def _keep(self, key: tuple, planes: np.ndarray, wanted: int) -> np.ndarray:
        """Cache a tile at the wanted level and all coarser ones, as reading it is the slow part."""
        levels = range(wanted, self.layout.tile_px.bit_length())
        pyramid = (
            [planes[:, :1, :1].copy()] * len(levels)
            if all(uniform_value(plane) is not None for plane in planes)
            else [_thinned(planes, 1 << level) for level in levels]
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


def grid_centres(layout: Layout, box: Box, step: Step) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the predictions that `box`'s pixels show."""
    rows, columns = centres(box, step, layout.step)
    return rows.clip(0, layout.shape[0] - 1), columns.clip(0, layout.shape[1] - 1)


def by_tile(
    layout: Layout, box: Box, step: Step
) -> Iterator[tuple[Box, tuple[slice, slice], np.ndarray, np.ndarray]]:
    """Each tile that `box` shows, the part of `box` that it fills, and its own rows and columns there.

    Going tile by tile, a coarse view of a large slide never holds the whole grid.
    """
    if not box.area:
        return
    rows, columns = grid_centres(layout, box, step)
    spanned = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
    for tile in spanned.align(layout.tile_px).clip(Box.of(layout.shape)).tiles(layout.tile_px):
        down, across = between(rows, tile.top, tile.bottom), between(columns, tile.left, tile.right)
        if rows[down].size and columns[across].size:
            yield tile, (down, across), rows[down] - tile.top, columns[across] - tile.left
