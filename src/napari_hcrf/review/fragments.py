"""Find and number the pieces of tissue on a slide."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_hcrf.geometry import Box, Pair
from napari_hcrf.review.blocks import Lattice

LEAST_MM2 = 0.1
"""A smaller crumb counts with the nearest fragment, unless the model sees tumour in it."""


@dataclass(frozen=True)
class Fragment:
    number: int
    """From 1, in rows as text is read."""
    box: Box
    """In level-0 pixels, without its crumbs."""
    point: Pair
    """A level-0 point on its tissue, near its middle."""
    tissue_area_mm2: float = 0.0
    tumour_area_mm2: float = 0.0
    excluded: bool = False


def find_fragments(
    tissue_mm2: np.ndarray, suspect: np.ndarray, lattice: Lattice
) -> tuple[np.ndarray, list[Fragment]]:
    """The number of each block's fragment, 0 on glass; and the fragments, as yet without their areas."""
    occupied = (tissue_mm2 > 0) | suspect
    pieces, count = ndimage.label(occupied, np.ones((3, 3)))
    if not count:
        return pieces, []
    places, owners = np.argwhere(occupied), pieces[occupied] - 1
    areas, blocks = np.bincount(owners, tissue_mm2[occupied]), np.bincount(owners)
    middles = np.column_stack([np.bincount(owners, axis) / blocks for axis in places.T])
    is_fragment = areas >= min(LEAST_MM2, areas.max() / 4)
    is_fragment[pieces[suspect] - 1] = True

    boxes = lattice.boxes(pieces)
    ordered = _in_rows({piece: boxes[piece] for piece in np.flatnonzero(is_fragment).tolist()})
    numbers = np.zeros(count, np.int32)
    numbers[ordered] = np.arange(len(ordered)) + 1
    if not is_fragment.all():
        on_edge = ~ndimage.minimum_filter(occupied, 3, mode="constant")[occupied] & is_fragment[owners]
        _, nearest = KDTree(places[on_edge]).query(middles[~is_fragment])
        numbers[~is_fragment] = numbers[owners[on_edge][nearest]]

    points = lattice.best_points(places, owners, np.square(places - middles[owners]).sum(axis=1))
    pieces[occupied] = numbers[owners]
    return pieces, [Fragment(number, boxes[piece], points[piece]) for number, piece in enumerate(ordered, 1)]


def _in_rows(boxes: dict[int, Box]) -> list[int]:
    """A row is the topmost box that is left, and all that lie beside it by half of either's height."""
    row, first, places = 0, None, {}
    for key, box in sorted(boxes.items(), key=lambda item: item[1].top):
        if first is None or 2 * (first.bottom - box.top) < min(first.shape[0], box.shape[0]):
            row, first = row + 1, box
        places[key] = row, box.left
    return sorted(places, key=places.__getitem__)
