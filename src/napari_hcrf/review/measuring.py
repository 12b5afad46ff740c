"""The attention regions of a slide, how far each has been reviewed, and the tumour area as corrected."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from napari_hcrf.geometry import Box, Step, block_sums, centres
from napari_hcrf.review.known import apply_marks
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.run import CERTAIN, TISSUE
from napari_hcrf.store.stamps import Mark

FocusStatus = Literal["open", "partly reviewed", "accepted", "rejected"]

_BLOCKS_ACROSS = 1024
"""Regions are traced on at most this many blocks, so foci that all but touch are reviewed as one."""


@dataclass(frozen=True)
class Focus:
    """One region of the model's attention."""

    box: Box
    """In level-0 pixels."""
    area_mm2: float
    score: float
    """The highest probability in it."""
    status: FocusStatus
    number: int = field(compare=False)
    numbers: np.ndarray = field(compare=False, repr=False)
    """The number of the region that each block of the slide belongs to."""
    block: tuple[float, float] = field(compare=False)
    """The level-0 pixels that a block spans."""

    @property
    def decided(self) -> bool:
        return self.status in ("accepted", "rejected")

    def covers(self, box: Box, step: Step) -> np.ndarray:
        """Which pixels of `box` lie in this region's blocks."""
        rows, columns = centres(box, step, self.block)
        return self.numbers.take(rows, 0, mode="clip").take(columns, 1, mode="clip") == self.number


class Measures(NamedTuple):
    foci: list[Focus]
    """Most suspicious first."""
    threshold: float
    tumour_area_mm2: float
    """At this threshold and with the corrections, over the whole slide."""
    reviewed_area_mm2: float
    """Tissue that has a person's mark."""
    has_marks: bool


class _Count(NamedTuple):
    key: tuple
    tumour: int
    reviewed: int
    blocks: np.ndarray | None
    """Each block's sums over its attention: pixels, probability, pixels marked tumour, and benign."""


class Measurer:
    """Counts on the predictions' own grid, and counts again only the tiles that have changed."""

    def __init__(self, predictions: Predictions, corrections: Corrections) -> None:
        self._predictions, self._corrections = predictions, corrections
        self._layout = layout = predictions.layout
        least = min(max(layout.shape) / _BLOCKS_ACROSS, layout.tile_px)
        self._block = next(n for n in range(1, layout.tile_px + 1) if n >= least and not layout.tile_px % n)
        self._counts: dict[Box, _Count] = {}
        self._peaks: dict[tuple[Box, int], int] = {}

    def measure(self, threshold: float) -> Measures:
        grid, step = self._predictions.grid, self._layout.step
        tiles = list(grid.tiles(self._layout.tile_px))
        blocks = np.zeros((4, *grid.scale(1 / self._block).shape), np.float32)
        stamp_ids = self._corrections.stamp_ids([tile.scale(step) for tile in tiles])
        tumour = reviewed = 0
        for tile, ids in zip(tiles, stamp_ids, strict=True):
            count = self._count(tile, threshold, ids)
            tumour, reviewed = tumour + count.tumour, reviewed + count.reviewed
            if count.blocks is not None:
                blocks[:, *tile.scale(1 / self._block).slices] = count.blocks
        pixel_mm2 = self._layout.mpp**2 / 1e6
        foci = self._foci(blocks, pixel_mm2)
        return Measures(foci, threshold, tumour * pixel_mm2, reviewed * pixel_mm2, any(stamp_ids))

    def _count(self, tile: Box, threshold: float, ids: bytes) -> _Count:
        version = self._predictions.versions[tile]
        key = version, threshold, ids
        if tile in self._counts and self._counts[tile].key == key:
            return self._counts[tile]
        if not ids and self._peaks.get((tile, version), CERTAIN) < round(threshold * CERTAIN):
            return _Count(key, 0, 0, None)
        maps = self._predictions.stored(tile)
        self._peaks[tile, version] = int(maps.smoothed.max())
        attention = maps.attention(threshold)
        marks = self._corrections.marks(tile, self._layout.step) if ids else np.zeros(tile.shape, np.uint8)
        tumour, benign = marks == Mark.TUMOUR.value, marks == Mark.BENIGN.value
        blocks = None
        if attention.any():
            planes = attention, maps.probability * attention, tumour & attention, benign & attention
            blocks = np.stack([block_sums(plane, self._block) for plane in planes])
        area = np.count_nonzero(apply_marks(attention, marks))
        reviewed = np.count_nonzero((tumour | benign) & (maps.content == TISSUE))
        self._counts[tile] = _Count(key, int(area), int(reviewed), blocks)
        return self._counts[tile]

    def _foci(self, blocks: np.ndarray, pixel_mm2: float) -> list[Focus]:
        inside = blocks[0] > 0
        numbers, total = ndimage.label(inside, np.ones((3, 3)))
        owners, (pixels, probability, tumour, benign) = numbers[inside] - 1, blocks[:, inside]
        scores = np.zeros(total)
        np.maximum.at(scores, owners, probability / pixels / CERTAIN)
        sums = np.stack([np.bincount(owners, plane, total) for plane in (pixels, tumour, benign)], 1).tolist()
        block = self._block * self._layout.step[0], self._block * self._layout.step[1]
        foci = []
        for index, (rows, columns) in enumerate(ndimage.find_objects(numbers)):
            box = Box(rows.start, columns.start, rows.stop, columns.stop).scale(block)
            area, score = sums[index][0] * pixel_mm2, round(float(scores[index]), 2)
            foci.append(Focus(box, area, score, _status(*sums[index]), index + 1, numbers, block))
        return sorted(foci, key=lambda focus: (-focus.score, -focus.area_mm2))


def _status(pixels: float, tumour: float, benign: float) -> FocusStatus:
    if tumour + benign < pixels:
        return "partly reviewed" if tumour + benign else "open"
    return "accepted" if tumour else "rejected"
