"""The attention with corrections applied, on the slide's own pixels. Layers and exports both draw this."""

from collections.abc import Iterator

import numpy as np

from napari_hcrf.geometry import Box, Step, between, centres
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import load_opinion
from napari_hcrf.store.records import Layout
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import Maps, Run
from napari_hcrf.store.stamps import Mark


class CorrectedMask:
    """Boxes are on a grid whose pixels span `step` level-0 pixels; each takes the value at its centre."""

    def __init__(self, result: Result) -> None:
        self.run: Run | None = result.current_run()
        self.corrections = Corrections(result.path)
        self.threshold = threshold_of(self.run, load_opinion(result.path).threshold)

    def maps(self, box: Box, step: Step = 1) -> Maps:
        """The stored predictions."""
        planes = np.zeros((len(Maps._fields), *box.shape), np.uint16)
        if self.run is not None:
            for tile, place, rows, columns in by_tile(self.run.layout, box, step):
                used = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
                for plane, stored in zip(planes, self.run.maps(used.shift(tile.top, tile.left)), strict=True):
                    plane[place] = stored[rows - used.top][:, columns - used.left]
        return Maps(*planes)

    def read(self, box: Box, step: Step = 1) -> np.ndarray:
        """True where there is tumour."""
        return apply_marks(self.maps(box, step).attention(self.threshold), self.corrections.marks(box, step))


def threshold_of(run: Run | None, chosen: float | None) -> float:
    return chosen or (run.layout.threshold if run else 0.5)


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


def apply_marks(attention: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.where(marks == Mark.NONE.value, attention, marks != Mark.BENIGN.value)


def attributed(attention: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The marks, with MODEL_TUMOUR where the attention stands unreviewed."""
    return marks | (attention & (marks == Mark.NONE.value)) * np.uint8(Mark.MODEL_TUMOUR)
