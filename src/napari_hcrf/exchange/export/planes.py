"""Predictions with corrections applied, as 8-bit pictures that can be read anywhere at any step."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import lru_cache

import numpy as np

from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Box, Step, uniform_value
from napari_hcrf.review.known import by_tile
from napari_hcrf.review.reading import Reading
from napari_hcrf.store.run import CERTAIN, UNREADABLE, Maps
from napari_hcrf.store.stamps import Mark

UNKNOWN = 128
"""The grey of what was not analysed, in masks, probabilities and data sets alike."""

_CACHE_BYTES = 128 << 20


class Kind(IntEnum):
    """What is known of a pixel, and who says so."""

    NOTHING = 0
    PREDICTED = 1
    TUMOUR = 2
    BENIGN = 3
    NOT_ANALYSED = 4


class Plane:
    """Turns stored tiles into bytes one at a time, so that memory does not grow with the slide.

    `predict` gives the model's values, `marked` those of corrections, and `unknown` that of the rest.
    """

    def __init__(
        self,
        reading: Reading,
        predict: Callable[[Maps], np.ndarray],
        marked: Mapping[Mark, int],
        unknown: int,
    ) -> None:
        self.reading = reading
        self._predict, self._marked, self._unknown = predict, marked, unknown
        side = reading.run.layout.tile_px if reading.run else 1
        self._uniform: dict[Box, int] = {}
        self._tile = lru_cache(max(_CACHE_BYTES // side**2, 1))(self._load)

    def read(self, box: Box, step: Step = 1) -> np.ndarray:
        """Values at the centres of pixels that span `step` level-0 pixels. Do not write to them."""
        values = self._predicted(box, step)
        if self.reading.is_marked(box.scale(step)):
            marks = self.reading.mask.corrections.marks(box, step)
            values = values.copy()
            for mark, value in self._marked.items():
                np.copyto(values, np.uint8(value), where=marks == mark.value)
        return values

    def _predicted(self, box: Box, step: Step) -> np.ndarray:
        if self.reading.run is None:
            return np.broadcast_to(np.uint8(self._unknown), box.shape)
        pieces = list(by_tile(self.reading.run.layout, box, step))
        known = {self._uniform.get(tile) for tile, *_ in pieces}
        if len(known) == 1 and (only := known.pop()) is not None:
            return np.broadcast_to(np.uint8(only), box.shape)
        values = np.empty(box.shape, np.uint8)
        for tile, place, rows, columns in pieces:
            if tile in self._uniform:
                values[place] = self._uniform[tile]
            else:
                # Picking columns is the slow part, so it is done once for each stored row.
                wanted, repeats = np.unique(rows, return_inverse=True)
                values[place] = self._tile(tile)[wanted].take(columns, axis=1)[repeats]
        return values

    def _load(self, box: Box) -> np.ndarray:
        run = self.reading.run
        assert run is not None
        maps = run.maps(box)
        values = self._predict(maps).astype(np.uint8, copy=False)
        unknown = ~self.reading.analysed(box) | (maps.content == UNREADABLE)
        if unknown.any():
            values[unknown & ~maps.attention(self.reading.mask.threshold)] = self._unknown
        if (value := uniform_value(values)) is not None:
            self._uniform[box] = value
            return np.broadcast_to(np.uint8(value), box.shape)
        return values


def kind_plane(reading: Reading) -> Plane:
    marked = {Mark.TUMOUR: Kind.TUMOUR, Mark.BENIGN: Kind.BENIGN, Mark.MODEL_TUMOUR: Kind.PREDICTED}
    return Plane(reading, lambda maps: maps.attention(reading.mask.threshold), marked, Kind.NOT_ANALYSED)


def mask_plane(reading: Reading) -> Plane:
    marked = {Mark.TUMOUR: 255, Mark.BENIGN: 0, Mark.MODEL_TUMOUR: 255}
    return Plane(
        reading, lambda maps: maps.attention(reading.mask.threshold) * np.uint8(255), marked, UNKNOWN
    )


def probability_plane(reading: Reading) -> Plane:
    """Probability × 255. A person's word is certain."""
    levels = np.round(np.arange(CERTAIN + 1) * 255 / CERTAIN).astype(np.uint8)
    levels[levels == UNKNOWN] += 1
    return Plane(reading, lambda maps: levels[maps.probability], {Mark.TUMOUR: 255, Mark.BENIGN: 0}, UNKNOWN)


def band_plane(reading: Reading) -> Plane:
    return Plane(reading, lambda maps: palette.bands(maps.probability), {Mark.TUMOUR: 0, Mark.BENIGN: 0}, 0)
