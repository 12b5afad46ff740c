"""Marks, and the small rasters that carry them.

Each stamp has its own resolution, so a broad stroke at low zoom is as cheap as a single pixel at full zoom.
"""

import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box, Pair, Step, as_pair, between, centres

PIECE = 512
"""The longest side of a stored stamp."""


STAMP_COLUMNS = "corner_row, corner_column, step, grid_down, grid_across, width, marks"
"""What a stamp is packed into."""


class Mark(IntEnum):
    NONE = 0
    """The reader has not spoken. In a stamp: leave this pixel as it is."""
    TUMOUR = 1
    BENIGN = 2
    MODEL_TUMOUR = 3
    """An imported prediction: drawn as attention, but not reviewed."""
    REVERT = 4
    """In a stamp only: go back to NONE."""
    CONFIRM_TUMOUR = 5
    """In a stamp only: TUMOUR, unless the reader has already marked the pixel."""
    CONFIRM_BENIGN = 6
    """In a stamp only: BENIGN where there is no mark. It too confirms an imported prediction as TUMOUR."""
    DYSPLASIA = 7
    UNSURE = 8
    DISMISS = 9
    """In a stamp only: BENIGN, unless the reader has already marked the pixel."""


# What a pixel becomes. Rows are the stamp's mark, columns the pixel's mark so far.
_AFTER = np.repeat(np.arange(len(Mark), dtype=np.uint8)[:, None], len(Mark), axis=1)
_AFTER[[Mark.NONE, Mark.CONFIRM_TUMOUR, Mark.CONFIRM_BENIGN, Mark.DISMISS]] = np.arange(len(Mark))
_AFTER[Mark.REVERT] = Mark.NONE
_AFTER[Mark.CONFIRM_TUMOUR, [Mark.NONE, Mark.MODEL_TUMOUR]] = Mark.TUMOUR
_AFTER[Mark.CONFIRM_BENIGN, [Mark.NONE, Mark.MODEL_TUMOUR]] = Mark.BENIGN, Mark.TUMOUR
_AFTER[Mark.DISMISS, [Mark.NONE, Mark.MODEL_TUMOUR]] = Mark.BENIGN


def touching(index: np.ndarray, box: Box) -> np.ndarray:
    """Those rows of (id, top, left, bottom, right) that overlap a box."""
    _, top, left, bottom, right = index.T
    return index[(bottom > box.top) & (right > box.left) & (top < box.bottom) & (left < box.right)]


class Stamp(NamedTuple):
    """uint8 marks whose corner is at a level-0 pixel, each covering `step` × `step` level-0 pixels."""

    top: int
    left: int
    step: int
    marks: np.ndarray
    grid: Pair = (1.0, 1.0)
    """If given, corner and step count pixels of this grid, so that marks can match a prediction exactly."""

    @classmethod
    def over(cls, box: Box, step: Step, marks: np.ndarray) -> "Stamp":
        """The stamp of one mark for each pixel of `box`."""
        return cls(box.top, box.left, 1, marks, as_pair(step))

    @classmethod
    def unpack(
        cls, top: int, left: int, step: int, down: float, across: float, width: int, packed: bytes
    ) -> "Stamp":
        try:
            marks = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, width)
        except (zlib.error, ValueError) as error:
            raise ResultError("This slide's corrections.sqlite is damaged.") from error
        return cls(top, left, step, marks, (down, across))

    def pack(self) -> tuple:
        corner, packed = (int(self.top), int(self.left)), zlib.compress(self.marks.tobytes(), 1)
        return (*corner, int(self.step), *map(float, self.grid), self.marks.shape[1], packed)

    @property
    def extent(self) -> Box:
        """In pixels of `grid`."""
        return Box.of(self.marks.shape).scale(self.step).shift(self.top, self.left)

    @property
    def box(self) -> Box:
        """In level-0 pixels."""
        return self.extent.scale(self.grid)

    def pieces(self) -> Iterator["Stamp"]:
        """The same marks in stamps of bounded size, without the empty parts."""
        for tile in Box.of(self.marks.shape).tiles(PIECE):
            used = Box.around(self.marks[tile.slices] != Mark.NONE.value).shift(tile.top, tile.left)
            if not used.area:
                continue
            marks, step = self.marks[used.slices].astype(np.uint8), self.step
            if marks.shape[0] == marks.shape[1] and marks.min() == marks.max():
                marks, step = marks[:1, :1].copy(), step * len(marks)
            yield Stamp(
                self.top + used.top * self.step, self.left + used.left * self.step, step, marks, self.grid
            )

    def press(self, marks: np.ndarray, box: Box, step: Step) -> None:
        """Apply this stamp to `marks`, which cover `box`."""
        rows, columns = centres(box, step, self.grid)
        top, left, bottom, right = self.extent
        down, across = between(rows, top, bottom), between(columns, left, right)
        seen = self.marks[(rows[down] - top) // self.step][:, (columns[across] - left) // self.step]
        marks[down, across] = _AFTER.take(seen * np.uint8(_AFTER.shape[1]) + marks[down, across])
