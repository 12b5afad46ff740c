"""A file of outlines as corrections."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_hcrf.exchange.importing.classes import Marks, known_mark
from napari_hcrf.exchange.importing.outline import UNCLASSIFIED, Outline, Placement
from napari_hcrf.exchange.importing.outlines import read_outlines, refuse_off_slide
from napari_hcrf.exchange.importing.wsinfer import UNLIKELY
from napari_hcrf.geometry import Box
from napari_hcrf.geometry.raster import Raster, bounds
from napari_hcrf.progress import OnProgress
from napari_hcrf.store.stamps import Mark, Stamp

_WINDOW_PX = 2048
_GRAVITY = {Mark.BENIGN: 0, Mark.NONE: 1, Mark.UNSURE: 2, Mark.DYSPLASIA: 3}


class OutlineFile:
    def __init__(self, path: Path, placement: Placement) -> None:
        self._name, self._shape = path.name, placement.shape
        outlines = told_apart(read_outlines(path, placement))
        self._outlines = [outline for outline in outlines if not outline.geometry.is_empty]
        labels = dict.fromkeys(outline.label for outline in self._outlines)
        self.defaults = {label: Mark.NONE if label == UNLIKELY else known_mark(label) for label in labels}
        if all(outline.label == UNCLASSIFIED for outline in outlines):
            self.defaults = dict.fromkeys(labels, Mark.TUMOUR)
        self.predicted = labels.keys() - {item.label for item in self._outlines if not item.predicted}
        self.is_empty = not labels
        skipped = len(outlines) - len(self._outlines)
        self.remark = f"Points and lines enclose nothing: {skipped} skipped." if skipped else ""

    def stamps(self, marks: Marks, progress: OnProgress) -> Iterator[Stamp]:
        def mark_of(outline: Outline) -> Mark:
            mark = marks[outline.label] or Mark.NONE
            return mark if not outline.predicted else Mark.MODEL_TUMOUR if mark == Mark.TUMOUR else Mark.NONE

        def raster(outlines: list[Outline]) -> Raster:
            return Raster([item.geometry for item in outlines], [mark_of(item) for item in outlines])

        # Later ones win: a person over a model, an outline over a larger one round it, and then the graver.
        ordered = sorted(
            self._outlines,
            key=lambda item: (not item.predicted, -item.geometry.area, _GRAVITY.get(mark_of(item), 4)),
        )
        taken = [outline for outline in ordered if mark_of(outline)]
        if not taken:
            return
        refuse_off_slide(taken, self._shape, self._name)
        # What was left out may be tumour under another name, so a benign outline round it does not clear it.
        doubts = raster([item for item in ordered if not item.predicted and mark_of(item) != Mark.TUMOUR])
        drawn = raster(taken)
        extent = Box.union(bounds(item.geometry) for item in taken).clip(Box.of(self._shape))
        for box in extent.tiles(_WINDOW_PX):
            progress((box.top - extent.top) / extent.shape[0])
            values = drawn.read(box)
            if values.max():
                if (benign := values == Mark.BENIGN.value).any():
                    np.copyto(values, doubts.read(box), where=benign)
                yield Stamp.over(box, 1, values)


def told_apart(outlines: list[Outline]) -> list[Outline]:
    """Give each colour of unclassified outlines a class, if they differ, as colours are used for classes."""
    if len({item.colour for item in outlines if item.label == UNCLASSIFIED and item.geometry.area}) < 2:
        return outlines
    return [
        item._replace(label=f"{UNCLASSIFIED} {item.colour}".strip()) if item.label == UNCLASSIFIED else item
        for item in outlines
    ]
