"""What is known of a slide as an 8-bit picture, exact at any step, for work that covers all of it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from napari_hcrf.geometry import Box, Step, uniform_value
from napari_hcrf.review.known import Known, model_calls
from napari_hcrf.review.predictions import Predictions, by_tile
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.run import Maps
from napari_hcrf.store.stamps import touching

_CACHE_BYTES = 128 << 20


class Plane:
    """Turns stored tiles into bytes one at a time, so that memory does not grow with the slide.

    `values` is a `known.table`; without one, the picture holds `Known` itself. `shade` gives the values of
    all that was analysed and that no reader has marked, in place of the table's.
    """

    def __init__(
        self,
        predictions: Predictions | None,
        threshold: float,
        corrections: Corrections | None = None,
        values: np.ndarray | None = None,
        shade: Callable[[Maps], np.ndarray] | None = None,
    ) -> None:
        self._predictions, self._threshold, self._corrections = predictions, threshold, corrections
        self._values = np.arange(256, dtype=np.uint8) if values is None else values
        self._shade, self._index = shade, corrections.index() if corrections else np.empty((0, 5), int)
        side = predictions.layout.tile_px if predictions else 1
        self._uniform: dict[Box, int] = {}
        self._tile = lru_cache(max(_CACHE_BYTES // side**2, 1))(self._load)

    def read(self, box: Box, step: Step = 1) -> np.ndarray:
        """Values at the centres of pixels that span `step` level-0 pixels. Do not write to them."""
        values = self._predicted(box, step)
        if self._corrections and len(touching(self._index, box.scale(step))):
            marks = self._corrections.marks(box, step)
            marked = marks.astype(bool)
            if self._shade:  # An imported prediction has no probability.
                marked &= marks != Known.MODEL_TUMOUR.value
            values = values.copy()
            values[marked] = self._values[marks[marked]]
        return values

    def _predicted(self, box: Box, step: Step) -> np.ndarray:
        if self._predictions is None:
            return np.broadcast_to(self._values[Known.NOT_ANALYSED], box.shape)
        pieces = list(by_tile(self._predictions.layout, box, step))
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

    def _load(self, tile: Box) -> np.ndarray:
        assert self._predictions is not None
        maps = self._predictions.stored(tile)
        calls = model_calls(maps, self._threshold)
        values = self._values[calls]
        if self._shade:
            np.copyto(values, self._shade(maps), where=calls != Known.NOT_ANALYSED.value)
        if (value := uniform_value(values)) is not None:
            self._uniform[tile] = value
            return np.broadcast_to(np.uint8(value), tile.shape)
        return values
