"""A reader's strokes, and the outline that is proposed from them. Neither is a mark, or is ever on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import shapely

from napari_hcrf.geometry import Box, Pair, Step
from napari_hcrf.geometry.raster import Raster
from napari_hcrf.review.figures import Measures
from napari_hcrf.store.stamps import Mark, Stamp

OFF_THE_TISSUE = "Draw a stroke on tissue that has been analysed."


class Scope(StrEnum):
    """How far a proposal reaches."""

    VIEW = "view"
    FRAGMENT = "fragment"
    SLIDE = "slide"


class Stroke(NamedTuple):
    """A line through (row, column) points, in level-0 pixels."""

    points: tuple[Pair, ...]
    is_tumour: bool
    view: Box
    """What was on screen when it was drawn."""

    @property
    def line(self) -> shapely.Geometry:
        """Its middle, in x and y."""
        corners = np.array(self.points)[:, ::-1]
        return shapely.LineString(corners) if np.ptp(corners, axis=0).any() else shapely.Point(corners[0])


def as_paint(strokes: Sequence[Stroke], width: float) -> Raster:
    """The strokes as TUMOUR and BENIGN, `width` level-0 pixels wide. A later one covers an earlier one."""
    return Raster(
        [stroke.line.buffer(width / 2) for stroke in strokes],
        [Mark.TUMOUR if stroke.is_tumour else Mark.BENIGN for stroke in strokes],
    )


def fragments_under(strokes: Sequence[Stroke], measures: Measures) -> np.ndarray:
    """Which blocks of the lattice belong to a fragment that a stroke crosses."""
    lines = shapely.segmentize([stroke.line for stroke in strokes], min(measures.lattice.step))
    fragments = {measures.fragment_at((y, x)) for x, y in shapely.get_coordinates(lines).tolist()}
    return np.isin(measures.fragment_numbers, [fragment.number for fragment in fragments if fragment])


@dataclass(frozen=True, eq=False)
class Proposal:
    stamps: tuple[Stamp, ...]
    """Of CONFIRM_TUMOUR and DISMISS, which give way to any mark that the reader has made by then."""
    model: str
    """The name and the hash of the model whose features it was made from."""
    tumour_mm2: float
    benign_mm2: float
    dismissed_mm2: float
    """The part of the benign tissue that the model takes for tumour."""

    def read(self, box: Box, step: Step) -> np.ndarray:
        """TUMOUR, BENIGN or NONE, on a grid whose pixels span `step` level-0 pixels."""
        marks, seen = np.zeros(box.shape, np.uint8), box.scale(step)
        for stamp in self.stamps:
            if stamp.box.clip(seen).area:
                stamp.press(marks, box, step)
        return marks

    def detail(self, strokes: Sequence[Stroke], scope: Scope) -> str:
        """How it was made, for the log of actions."""
        tumour = sum(stroke.is_tumour for stroke in strokes)
        return (
            f"(strokes: {tumour} tumour, {len(strokes) - tumour} benign; scope: {scope}; model: {self.model})"
        )
