"""Where two readers' marks differ, and how each such place is settled.

What is settled belongs to a reader of its own, so that neither's work changes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from napari_hcrf.geometry import Box, Step, block_sums
from napari_hcrf.review.blocks import Lattice
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import CLASSES, table
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark, Stamp

CONSENSUS = "Consensus"

_GAP_MM = 0.1
_CLASS = table({known: known for known in CLASSES})


@dataclass(frozen=True)
class Difference:
    """One place, throughout which each reader says one thing. NONE is for no mark."""

    mine: Mark
    theirs: Mark
    box: Box
    """In level-0 pixels."""
    area_mm2: float
    number: int = field(compare=False)
    numbers: np.ndarray = field(compare=False, repr=False)
    """On the lattice, the `number` of each block's place, among places where the two say these things."""
    lattice: Lattice = field(compare=False, repr=False)

    def covers(self, box: Box, step: Step, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Which pixels of a box are in this place, given each reader's classes there."""
        in_blocks = self.lattice.sample(self.numbers, box, step) == self.number
        return in_blocks & (mine == self.mine.value) & (theirs == self.theirs.value)


@dataclass(frozen=True)
class TwoReaders:
    mine: Corrections
    theirs: Corrections
    consensus: Corrections
    grid: Grid

    def classes(self, box: Box, step: Step) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each reader's classes, and where they differ and are not settled.

        Benign by one reader is no difference where the other has not marked.
        """
        mine, theirs = (_CLASS[each.marks(box, step)] for each in (self.mine, self.theirs))
        one_sided_benign = mine * np.uint16(theirs == 0) + theirs * np.uint16(mine == 0) == Mark.BENIGN.value
        is_open = (mine != theirs) & ~one_sided_benign & (_CLASS[self.consensus.marks(box, step)] == 0)
        return mine, theirs, is_open

    def differences(self) -> list[Difference]:
        """Those that are not settled, largest first."""
        lattice = Lattice.over(self.grid)
        pixels: dict[tuple, np.ndarray] = defaultdict(partial(np.zeros, lattice.shape, np.float32))
        for tile in self._tiles():
            mine, theirs, is_open = self.classes(tile, self.grid.step)
            for code in np.unique(mine[is_open] * np.uint16(256) + theirs[is_open]).tolist():
                pair = divmod(code, 256)
                there = is_open & (mine == pair[0]) & (theirs == pair[1])
                pixels[pair][tile.scale(1 / lattice.block_px).slices] = block_sums(there, lattice.block_px)
        found = []
        for (own, other), counts in pixels.items():
            numbers = lattice.groups(counts > 0, _GAP_MM, np.zeros(lattice.shape, bool))
            areas = np.bincount(numbers[counts > 0], counts[counts > 0]) * self.grid.pixel_mm2
            found += [
                Difference(Mark(own), Mark(other), box, float(areas[number]), number, numbers, lattice)
                for number, box in enumerate(lattice.boxes(numbers), 1)
            ]
        return sorted(found, key=lambda place: -place.area_mm2)

    def settled(self, places: Sequence[tuple[Difference, Mark]]) -> Iterator[Stamp]:
        """The consensus's stamps for some places, each as a class, and for all that both readers agree on."""
        step = self.grid.step
        for tile in self._tiles():
            mine, theirs, is_open = self.classes(tile, step)
            stamp = mine * ((mine == theirs) & (_CLASS[self.consensus.marks(tile, step)] == 0))
            for place, mark in places:
                if place.box.clip(tile.scale(step)).area:
                    stamp[is_open & place.covers(tile, step, mine, theirs)] = mark
            yield Stamp.over(tile, step, stamp)

    def _tiles(self) -> list[Box]:
        return self.grid.tiles([*self.mine.boxes(), *self.theirs.boxes()])
