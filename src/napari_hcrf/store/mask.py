"""The attention with corrections applied, on the slide's own pixels. Layers and exports both draw this."""

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.store.corrections import Corrections, Mark
from napari_hcrf.store.opinion import load_opinion
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import Maps, Run


class CorrectedMask:
    """Boxes are on a grid whose pixels span `step` level-0 pixels; each takes the value at its centre."""

    def __init__(self, result: Result) -> None:
        self.run: Run | None = result.current_run()
        self.corrections = Corrections(result.path)
        chosen = load_opinion(result.path).threshold
        self.threshold = chosen or (self.run.layout.threshold if self.run else 0.5)

    def maps(self, box: Box, step: int = 1) -> Maps:
        """The stored predictions."""
        planes = np.zeros((len(Maps._fields), *box.shape), np.uint16)
        if self.run is None or not box.area:
            return Maps(*planes)
        layout = self.run.layout
        rows = ((np.arange(box.top, box.bottom) + 0.5) * step / layout.step[0]).astype(int)
        columns = ((np.arange(box.left, box.right) + 0.5) * step / layout.step[1]).astype(int)
        rows, columns = rows.clip(0, layout.shape[0] - 1), columns.clip(0, layout.shape[1] - 1)
        covered = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
        return Maps(*(plane[rows - covered.top][:, columns - covered.left] for plane in self.run.maps(covered)))

    def read(self, box: Box, step: int = 1) -> np.ndarray:
        """True where there is tumour."""
        return apply_marks(self.maps(box, step).attention(self.threshold), self.corrections.marks(box, step))


def apply_marks(attention: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.where(marks == Mark.NONE, attention, marks != Mark.BENIGN)
