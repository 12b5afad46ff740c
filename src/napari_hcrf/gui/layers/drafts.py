"""The layers of a data set that is being relabelled: the old mask, and the edit as it would be written."""

from typing import TYPE_CHECKING

import numpy as np

from napari_hcrf.geometry import near_edges
from napari_hcrf.store.stamps import Mark

if TYPE_CHECKING:
    from napari_hcrf.gui.layers.drawing import Drawing

OLD_MASK, MY_EDIT = "Old mask", "My edit"
DRAFT_LAYERS = MY_EDIT, OLD_MASK


def old_mask(drawing: "Drawing") -> np.ndarray:
    """A dashed line, 1 and 2 in turn, round the old tumour."""
    if drawing.draft is None:
        return drawing.blank()
    tumour = drawing.draft.old(*drawing.window) == Mark.TUMOUR.value
    rows, columns = np.ogrid[drawing.window.box.slices]
    return ((near_edges(tumour, 1) & tumour) * (1 + (rows // 3 + columns // 3) % 2)).astype(np.uint8)


def my_edit(drawing: "Drawing") -> np.ndarray:
    """Hatching over what would be written as tumour, with an edge so that every speck shows."""
    if drawing.draft is None:
        return drawing.blank()
    marks = drawing.draft.marks(*drawing.window, lambda *_: drawing.calls, lambda *_: drawing.known)
    rows, columns = np.ogrid[drawing.window.box.slices]
    tumour = marks == Mark.TUMOUR.value
    return tumour & (((rows - columns) % 7 == 0) | near_edges(tumour, 1))
