"""One reader's marks, kept apart from every prediction, and drawn at any resolution."""

import threading
from collections.abc import Collection
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from napari_hcrf.geometry import Box, Step
from napari_hcrf.store.actions import ActionLog
from napari_hcrf.store.stamps import touching

_TILE = 512
_CACHED_TILES = 128


class Corrections(ActionLog):
    """Always shows the log as it now is, whoever wrote to it. Any thread may call.

    A drawn tile is kept with the ids of its stamps, so one more stroke costs one more stamp.
    """

    def __init__(self, result_path: Path, reader: str | None = None, without: Collection[str] = ()) -> None:
        """`without` names kinds of action to pass over."""
        super().__init__(result_path, reader)
        self._without = without
        self._lock = threading.Lock()
        self._indexed: tuple[int, np.ndarray] = (0, np.empty((0, 5), np.int64))
        self._tiles: LRUCache[tuple[Box, Step], tuple[list[int], np.ndarray]] = LRUCache(_CACHED_TILES)

    def marks(self, box: Box, step: Step = 1) -> np.ndarray:
        """The marks at the centres of `box`'s pixels, on a grid whose pixels span `step` level-0 pixels."""
        marks = np.zeros(box.shape, np.uint8)
        index = self.index()
        if not len(touching(index, box.scale(step))):
            return marks
        for tile in box.align(_TILE).tiles(_TILE):
            if ids := touching(index, tile.scale(step))[:, 0].tolist():
                part = tile.clip(box)
                marks[part.within(box).slices] = self._drawn(tile, step, ids)[part.within(tile).slices]
        return marks

    def boxes(self) -> list[Box]:
        """Level-0 boxes outside which nothing is marked."""
        return [Box(*row) for row in self.index()[:, 1:].tolist()]

    def stamp_ids(self, boxes: list[Box]) -> list[bytes]:
        """For each level-0 box, a value that changes whenever its marks may have, and is empty for none."""
        index = self.index()
        return [touching(index, box)[:, 0].tobytes() for box in boxes]

    def index(self) -> np.ndarray:
        """As `stamp_index`, but read again only when the log has changed."""
        revision, index = self._indexed
        while revision != (latest := self.revision()):
            revision, index = latest, self.stamp_index(self._without)
        self._indexed = revision, index
        return index

    def _drawn(self, tile: Box, step: Step, ids: list[int]) -> np.ndarray:
        with self._lock:
            done, marks = self._tiles.get((tile, step), ([], None))
        if marks is None or ids[: len(done)] != done:
            done, marks = [], np.zeros(tile.shape, np.uint8)
        if ids != done:
            marks = marks.copy()
            for stamp in self.stamps(ids[len(done) :]):
                stamp.press(marks, tile, step)
            with self._lock:
                self._tiles[tile, step] = ids, marks
        return marks
