"""Tidy the outlines of one class: fill holes, remove specks, smooth, grow and shrink."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_hcrf.geometry import Box, on_grid
from napari_hcrf.review.foci import Focus, covered_by
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import CLASSES, Known, is_any
from napari_hcrf.review.planes import Plane
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark, Stamp

HOLE_UM, SPECK_UM, SMOOTH_UM, STEP_UM = 600, 120, 30, 20


class Tidying(NamedTuple):
    title: str
    change: Callable[[np.ndarray, float], np.ndarray]
    """Of a mask and the size in its pixels."""
    size_um: float
    reach_um: float
    """How far from a pixel its fate is decided."""


def _without_small(mask: np.ndarray, side_px: float, structure: np.ndarray | None = None) -> np.ndarray:
    """A mask without its parts that fit in a square. One that runs off the edge may be of any size."""
    parts, _ = ndimage.label(mask, structure)
    inner = Box.of(mask.shape).grow(-1)
    boxes = (Box(rows.start, cols.start, rows.stop, cols.stop) for rows, cols in ndimage.find_objects(parts))
    return np.array([False, *(max(box.shape) > side_px or box.clip(inner) != box for box in boxes)])[parts]


def _fill_holes(mask: np.ndarray, side_px: float) -> np.ndarray:
    return ~_without_small(~mask, side_px)


def _smooth(mask: np.ndarray, sigma_px: float) -> np.ndarray:
    return ndimage.gaussian_filter(mask.astype(np.float32), sigma_px, truncate=3) > 0.5


def _grow(mask: np.ndarray, radius_px: float) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask) <= max(radius_px, 1) if mask.any() else mask


def _shrink(mask: np.ndarray, radius_px: float) -> np.ndarray:
    return ~_grow(~mask, radius_px)


TIDYINGS = {
    "holes": Tidying(f"Fill holes up to {HOLE_UM / 1000} mm", _fill_holes, HOLE_UM, HOLE_UM),
    "specks": Tidying(
        f"Remove specks up to {SPECK_UM} µm",
        partial(_without_small, structure=np.ones((3, 3))),
        SPECK_UM,
        SPECK_UM,
    ),
    "smooth": Tidying("Smooth", _smooth, SMOOTH_UM, 3 * SMOOTH_UM),
    "grow": Tidying(f"Grow by {STEP_UM} µm", _grow, STEP_UM, STEP_UM),
    "shrink": Tidying(f"Shrink by {STEP_UM} µm", _shrink, STEP_UM, STEP_UM),
}


def tidy(
    name: str, mark: Mark, foci: Sequence[Focus], grid: Grid, calls: Plane, corrections: Corrections
) -> Iterator[Stamp]:
    """Tidy the reader's marks of one class over the whole slide, or round some foci, which become that class.

    `calls` is what is known without the marks. Only removing specks of tumour also takes in the rest of the
    model's attention. Marks of another class stay, unless they are benign.
    """
    tidying = TIDYINGS[name]
    halo = math.ceil(tidying.reach_um / grid.mpp) + 2
    all_attention = name == "specks" and mark == Mark.TUMOUR
    boxes = [focus.box for focus in foci] or (None if all_attention else corrections.boxes())
    for tile in grid.tiles(boxes, halo):
        around = tile.grow(halo).clip(Box.of(grid.shape))
        marks = corrections.marks(around, grid.step)
        attention = (calls.read(around, grid.step) == Known.MODEL_TUMOUR.value) | (
            marks == Mark.MODEL_TUMOUR.value
        )
        own, unmarked = marks == mark.value, ~is_any(marks, CLASSES)
        adopted = attention & unmarked & (covered_by(foci, around, grid.step) if foci else False)
        before = own | adopted | (attention & unmarked & all_attention)
        if not before.any():
            continue
        after = tidying.change(before, tidying.size_um / grid.mpp)
        stamp = (after & (adopted | ~before) & (unmarked | (marks == Mark.BENIGN.value))) * np.uint8(mark)
        # A mark drawn more finely than the grid reaches into the pixels round those that it holds.
        fringe = ndimage.maximum_filter(own & ~after, 3) & ~after & (own | (marks == Mark.NONE.value))
        stamp[fringe] = Mark.REVERT
        if mark == Mark.TUMOUR:
            stamp[before & ~after & attention] = Mark.BENIGN
        stamp = stamp[tile.within(around).slices]
        yield Stamp.over(tile, grid.step, stamp * _near(foci, tile, grid) if foci else stamp)


def _near(foci: Sequence[Focus], tile: Box, grid: Grid) -> np.ndarray:
    near = np.zeros(tile.shape, bool)
    for focus in foci:
        box = on_grid(focus.box, grid.step).grow(math.ceil(3 * SMOOTH_UM / grid.mpp)).clip(tile)
        if box.area:
            near[box.within(tile).slices] = True
    return near


def inside_loop(stroke: np.ndarray, gap_px: int) -> np.ndarray:
    """What a stroke encloses, once any gap in it of up to `gap_px` is closed."""
    reach = max(gap_px // 2, 1)
    grown = ndimage.maximum_filter(np.pad(stroke, reach + 1), 2 * reach + 1)
    holes = ndimage.binary_fill_holes(grown) & ~grown
    cut = slice(reach + 1, -reach - 1)
    closed = ndimage.maximum_filter(holes, 2 * reach + 1)[cut, cut] if holes.any() else False
    return ndimage.binary_fill_holes(stroke | closed) & ~stroke
