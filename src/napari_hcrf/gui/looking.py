"""Which parts of each slide a reader has looked at, and how closely. It lasts as long as the window."""

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QObject, Signal

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import delay
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.layers.overlays import HIGH_POWER

_ACROSS = 128
_DWELL_MS = 400


class Looking(QObject):
    changed = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current = current
        self._seen: LRUCache[tuple[str, str], np.ndarray] = LRUCache(2000)
        self._dwell = delay(self, _DWELL_MS, self._note_view)
        current.view_moved.connect(self._dwell.start)

    @property
    def seen(self) -> np.ndarray | None:
        """A small mask over the slide on show: where the view has rested at HIGH_POWER or more."""
        review = self._current.review
        if review is None:
            return None
        shape = Box.of(review.slide.shape).scale(_ACROSS / max(review.slide.shape)).shape
        return self._seen.setdefault((review.slide.fingerprint, review.reader), np.zeros(shape, bool))

    def _note_view(self) -> None:
        view, power, seen = self._current.view, self._current.power, self.seen
        if view is not None and seen is not None and power is not None and power >= HIGH_POWER:
            seen[view.box().scale(_ACROSS / max(view.slide.shape)).slices] = True
            self.changed.emit()
