"""The one rasteriser. A pixel belongs to an outline when its centre is inside."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import shapely

from napari_hcrf.geometry import Box, Step, as_pair

_CROSSINGS_AT_ONCE = 2_000_000


class Raster:
    """Polygons in level-0 pixels, each with a value. Later ones cover earlier ones."""

    def __init__(self, geometries: Sequence[shapely.Geometry], values: Sequence[int] | int = 1) -> None:
        self._values = np.broadcast_to(values, len(geometries))
        self._tree = shapely.STRtree(geometries)
        self._edges = cache(lambda index: edges(geometries[index]))
        shapely.prepare(self._tree.geometries)

    def read(self, box: Box, step: Step = 1) -> np.ndarray:
        """uint8 values of `box`, on a grid whose pixels span `step` level-0 pixels; 0 outside."""
        down, across = as_pair(step)
        window = shapely.box(box.left * across, box.top * down, box.right * across, box.bottom * down)
        values = np.zeros(box.shape, np.uint8)
        for index in np.sort(self._tree.query(window)):
            geometry = self._tree.geometries[index]
            if geometry.contains(window):
                values[:] = self._values[index]
            elif geometry.intersects(window):
                part = bounds(geometry).scale((1 / down, 1 / across)).clip(box)
                covered = inside(self._edges(index) / (across, down), part)
                np.copyto(values[part.within(box).slices], np.uint8(self._values[index]), where=covered)
        return values


def edges(geometry: shapely.Geometry | list[shapely.Geometry]) -> np.ndarray:
    """Every edge of some polygons, as (edges, 2 ends, x and y)."""
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(geometry)), return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[ring[:-1] == ring[1:]]


def bounds(geometry: shapely.Geometry) -> Box:
    left, top, right, bottom = geometry.bounds
    return Box(int(top // 1), int(left // 1), -int(-bottom // 1), -int(-right // 1))


def inside(lines: np.ndarray, box: Box) -> np.ndarray:
    """Which pixels of a box have their centres inside closed rings, given as `edges` in the box's pixels.

    Each crossing of a column's centre line switches the rest of the column between outside and inside.
    """
    rows, columns = box.shape
    x, y = (lines - (box.left + 0.5, box.top + 0.5)).T
    first, last = (np.ceil(ends).clip(0, columns).astype(int) for ends in (np.minimum(*x), np.maximum(*x)))
    crossing = np.flatnonzero(last > first)
    words = np.zeros((rows + 1, -(-columns // 8)), np.uint64)  # eight columns are switched at a time
    for batch in np.array_split(crossing, (last - first).sum() // _CROSSINGS_AT_ONCE + 1):
        counts = last[batch] - first[batch]
        edge = batch.repeat(counts)
        column = np.arange(len(edge)) - (counts.cumsum() - counts).repeat(counts) + first[edge]
        at = y[0, edge] + (column - x[0, edge]) * (y[1, edge] - y[0, edge]) / (x[1, edge] - x[0, edge])
        np.bitwise_xor.at(words.view(np.uint8), (np.ceil(at).clip(0, rows).astype(int), column), 1)
    return np.bitwise_xor.accumulate(words, out=words).view(bool)[:rows, :columns]
