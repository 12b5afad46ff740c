"""Turn an image the way that its EXIF or TIFF orientation asks."""

import numpy as np

from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.source import Source, Wrapper

ORIENTATION_TAG = 274
# Whether stored rows are reversed, whether stored columns are, and whether the two then change places.
TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def upright(source: Source, orientation: int | None) -> Source:
    return _Turned(source, orientation) if orientation in TURNS else source


def stored_to_upright(orientation: int, upright_shape: Shape) -> np.ndarray:
    """The 3 × 3 matrix that takes (row, column, 1) in the stored picture to the upright one.

    Coordinates are those of outlines, in which a picture's corner is (0, 0).
    """
    *flips, swap = TURNS.get(orientation, (False, False, False))
    matrix = np.eye(3)
    for axis, side in enumerate(upright_shape[::-1] if swap else upright_shape):
        if flips[axis]:
            matrix[axis, [axis, 2]] = -1, side
    return matrix[[1, 0, 2]] if swap else matrix


class _Turned(Wrapper):
    """Level 0 alone: coarser levels are rounded at the far edges, which turning would move to the near."""

    def __init__(self, inner: Source, orientation: int) -> None:
        super().__init__(inner)
        self.orientation, self.stated_factors = int(orientation), {}
        self._flip_rows, self._flip_columns, self._swap = TURNS[orientation]
        self.shapes = [inner.shapes[0][::-1] if self._swap else inner.shapes[0]]
        if self._swap:
            self.spacing_um = inner.spacing_um and inner.spacing_um[::-1]
            self.in_strips = False

    def read(self, level: int, box: Box) -> np.ndarray:
        rows, columns = self.inner.shapes[0]
        top, left, bottom, right = Box(box.left, box.top, box.right, box.bottom) if self._swap else box
        if self._flip_rows:
            top, bottom = rows - bottom, rows - top
        if self._flip_columns:
            left, right = columns - right, columns - left
        pixels = self.inner.read(0, Box(top, left, bottom, right))
        pixels = pixels[:: -1 if self._flip_rows else 1, :: -1 if self._flip_columns else 1]
        return np.ascontiguousarray(pixels.swapaxes(0, 1) if self._swap else pixels)
