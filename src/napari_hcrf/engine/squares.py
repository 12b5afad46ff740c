"""Run a scale whose networks see each square alone, so that neighbouring tiles share their squares."""

import threading
from concurrent.futures import Future

import numpy as np
from cachetools import LRUCache

from napari_hcrf.engine.inference import ScaleInference, Seen
from napari_hcrf.engine.plan import Plan
from napari_hcrf.geometry import Box
from napari_hcrf.models.description import Scale
from napari_hcrf.models.runner import Runner
from napari_hcrf.slides.slide import Slide

_KEPT_PX = 2_500_000
"""Of the grid. It is enough for the edges of a row of tiles across a slide."""


class SquareInference(ScaleInference):
    """A tile's halo is a few pixels, yet takes a ring of whole squares, which is half as much work again.

    The first tile to want such a square computes it. Another waits for it only once its own are done, so
    two threads cannot wait for each other.
    """

    def __init__(self, slide: Slide, plan: Plan, runner: Runner, scale: Scale) -> None:
        super().__init__(slide, plan, runner, scale)
        self._shared: LRUCache[Box, Future[Seen]] = LRUCache(max(_KEPT_PX // self.unit**2, 1))
        self._lock = threading.Lock()

    def __call__(self, tile: Box, area: Box, needed: Box) -> Seen:
        lattice, wanted = self.wanted_squares(needed)
        seen, inner = self.blank(lattice), tile.grow(-self.unit)
        own: dict[Box, Future[Seen]] = {}
        others = {}
        with self._lock:
            for row, column in np.argwhere(wanted).tolist():
                square = (
                    Box(row, column, row + 1, column + 1).scale(self.unit).shift(lattice.top, lattice.left)
                )
                if square in self._shared:
                    others[square], wanted[row, column] = self._shared[square], False
                elif square.clip(inner) != square:
                    own[square] = self._shared[square] = Future()
        try:
            self.fill(seen, self.windows(lattice, wanted), lattice, lattice, lattice)
        except BaseException as error:
            for future in own.values():
                future.set_exception(error)
            raise
        for square, future in own.items():
            logits, unreadable, looks = self._part(seen, square.within(lattice))
            future.set_result(Seen(logits.clone(), unreadable.copy(), looks.copy()))
        for square, future in others.items():
            place = self._part(seen, square.within(lattice))
            place.logits[...], place.unreadable[...], place.looks[...] = future.result()
        return self._part(seen, area.within(lattice))

    def _part(self, seen: Seen, box: Box) -> Seen:
        cells = box.scale(1 / self.cell)
        return Seen(seen.logits[:, *box.slices], seen.unreadable[box.slices], seen.looks[:, *cells.slices])


def inference_for(slide: Slide, plan: Plan, runner: Runner, scale: Scale) -> ScaleInference:
    in_squares = all(getattr(spec, "square_px", None) for spec in scale.networks)
    return (SquareInference if in_squares else ScaleInference)(slide, plan, runner, scale)
