"""Masks on a lattice of blocks of about 15 µm, on which fragments and foci are traced."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial.distance import pdist

from napari_hcrf.geometry import Box, Pair, Shape, Step, centres
from napari_hcrf.review.grid import Grid
from napari_hcrf.slides.tissue.finding import SURVEY_MPP

_MOST_ACROSS = 4096
_ROUND_MM = 0.2


@dataclass(frozen=True)
class Lattice:
    block_px: int
    """A block's side in pixels of the predictions' grid."""
    shape: Shape
    step: Pair
    """The level-0 pixels that a block spans."""
    side_mm: float

    @classmethod
    def over(cls, grid: Grid) -> "Lattice":
        least = min(max(round(SURVEY_MPP / grid.mpp), max(grid.shape) / _MOST_ACROSS), grid.tile_px)
        block = next(n for n in range(1, grid.tile_px + 1) if n >= least and not grid.tile_px % n)
        shape = Box.of(grid.shape).scale(1 / block).shape
        return cls(block, shape, (block * grid.step[0], block * grid.step[1]), block * grid.mpp / 1000)

    def sample(self, values: np.ndarray, box: Box, step: Step) -> np.ndarray:
        """The values of the blocks that hold the centres of `box`'s pixels."""
        rows, columns = centres(box, step, self.step)
        return values.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def boxes(self, numbers: np.ndarray) -> list[Box]:
        """The level-0 box of each part of a picture that numbers them from 1."""
        return [
            Box(rows.start, columns.start, rows.stop, columns.stop).scale(self.step)
            for rows, columns in ndimage.find_objects(numbers)
        ]

    def groups(self, mask: np.ndarray, gap_mm: float, kept_apart: np.ndarray) -> np.ndarray:
        """Number a mask's parts from 1, as one where they lie within `gap_mm` and `kept_apart` is equal."""
        numbers, box = np.zeros(mask.shape, np.int32), Box.around(mask)
        if box.area:
            inside, reach = mask[box.slices], gap_mm / 2 / self.side_mm
            # Three rectangles make up most of a disc, and take a time that does not grow with its radius.
            sides = np.round(reach * np.array([(1, 0.38), (0.38, 1), (0.75, 0.75)])).astype(int) * 2 + 1
            grown = np.logical_or.reduce([ndimage.maximum_filter(inside, tuple(side)) for side in sides])
            near, count = ndimage.label(grown, np.ones((3, 3)))
            pairs = kept_apart[box.slices][inside].astype(np.int64) * (count + 1) + near[inside]
            numbers[box.slices][inside] = np.unique(pairs, return_inverse=True)[1] + 1
        return numbers

    def lengths_mm(self, numbers: np.ndarray) -> list[float]:
        """The greatest distance across each numbered part, to within a block or two."""
        ends = numbers > 0
        ends[:, 1:-1] &= (numbers[:, 1:-1] != numbers[:, 2:]) | (numbers[:, 1:-1] != numbers[:, :-2])
        order = np.argsort(numbers[ends], kind="stable")
        if not order.size:
            return []
        hulls = shapely.convex_hull(
            shapely.multipoints(np.argwhere(ends)[order], indices=numbers[ends][order] - 1)
        )
        return [float(pdist(shapely.get_coordinates(hull)).max(initial=1)) * self.side_mm for hull in hulls]

    def densest(self, weights: np.ndarray, numbers: np.ndarray) -> list[Pair]:
        """For each numbered part, the level-0 point in it that has the most weight round it."""
        box = Box.around(numbers)
        inside = numbers[box.slices] > 0
        around = ndimage.uniform_filter(
            weights[box.slices], round(_ROUND_MM / self.side_mm) | 1, mode="constant"
        )
        return self.best_points(
            np.argwhere(inside) + box[:2], numbers[box.slices][inside] - 1, -around[inside]
        )

    def best_points(self, places: np.ndarray, owners: np.ndarray, costs: np.ndarray) -> list[Pair]:
        """For each owner, from 0, the level-0 centre of its block that costs least."""
        counts = np.bincount(owners)
        best = places[np.lexsort((costs, owners))[counts.cumsum() - counts]]
        return [(row, column) for row, column in ((best + 0.5) * self.step).tolist()]

    def block_at(self, point: Pair) -> Shape | None:
        """The block that holds a level-0 point; None off the slide."""
        row, column = (math.floor(at / size) for at, size in zip(point, self.step, strict=True))
        return (row, column) if 0 <= row < self.shape[0] and 0 <= column < self.shape[1] else None
