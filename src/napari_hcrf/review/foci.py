"""A focus: neighbouring regions of the model's attention in one fragment, which a reader judges as one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from napari_hcrf.geometry import Box, Pair, Step
from napari_hcrf.review.blocks import Lattice

FocusStatus = Literal["open", "partly reviewed", "accepted", "rejected", "marked"]
"""The last is wholly marked, some of it as dysplasia or unsure and none as tumour."""

GAP_MM = 0.25
"""Regions this close are one focus."""
SMALL_MM2 = 0.02
_ALWAYS_LISTED = 3


@dataclass(frozen=True)
class Focus:
    box: Box
    """In level-0 pixels."""
    point: Pair
    """The level-0 point that has the most probability round it."""
    area_mm2: float
    length_mm: float
    probability: float
    """The highest in it."""
    fragment: int
    signet: bool
    """Whether the detector of signet ring cells raised much of it."""
    status: FocusStatus
    number: int = field(compare=False)
    numbers: np.ndarray = field(compare=False, repr=False)
    """The `number` of the focus that each block of the slide belongs to."""
    lattice: Lattice = field(compare=False, repr=False)

    @property
    def decided(self) -> bool:
        return self.status not in ("open", "partly reviewed")


def covered_by(foci: Sequence[Focus], box: Box, step: Step) -> np.ndarray:
    """Which pixels of `box` lie in the blocks of these foci, which were found together."""
    return np.isin(foci[0].lattice.sample(foci[0].numbers, box, step), [focus.number for focus in foci])


def entries(foci: Sequence[Focus]) -> list[list[Focus]]:
    """Ranked foci as a list shows them: one to an entry, and the small ones together in a last entry."""
    small = {focus.number for focus in foci[_ALWAYS_LISTED:] if focus.area_mm2 < SMALL_MM2}
    listed = [[focus] for focus in foci if focus.number not in small]
    return listed + ([[focus for focus in foci if focus.number in small]] if small else [])


def status_of(pixels: float, tumour: float, benign: float, marked: float) -> FocusStatus:
    if marked < pixels:
        return "partly reviewed" if marked else "open"
    return "accepted" if tumour else "rejected" if benign == marked else "marked"
