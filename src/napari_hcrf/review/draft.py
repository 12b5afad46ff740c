"""An image's new mask, made from its old one, the model's attention and the reader's marks.

The layer that shows it and the code that writes it both call `Draft.marks`, so they cannot differ.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from napari_hcrf.geometry import Box, Step
from napari_hcrf.review.known import CLASSES, Known, is_any
from napari_hcrf.store.stamps import Mark

Start = Literal["old", "model", "both"]
ReadMarks = Callable[[Box, Step], np.ndarray]
"""Gives the uint8 values of a box, on a grid whose pixels span a number of level-0 pixels."""


class Draft(NamedTuple):
    old: ReadMarks
    start: Start = "old"
    """What the reader's marks are laid over."""
    background: Mark = Mark.NONE
    """What old tumour becomes where the model's outline replaces it."""

    def marks(self, box: Box, step: Step, calls: ReadMarks | None, own: ReadMarks | None) -> np.ndarray:
        """The new mask. `calls` gives the model's `Known`; where it analysed nothing, the old mask stands."""
        marks = self.old(box, step).copy()
        if self.start != "old" and calls is not None:
            called = calls(box, step)
            if self.start == "model":
                marks[(marks == Mark.TUMOUR.value) & (called != Known.NOT_ANALYSED.value)] = self.background
            marks[called == Known.MODEL_TUMOUR.value] = Mark.TUMOUR
        if own is not None:
            drawn = own(box, step)
            np.copyto(marks, drawn, where=is_any(drawn, CLASSES))
        return marks
