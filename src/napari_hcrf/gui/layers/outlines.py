"""Round off the steps of the predictions' grid, for outlines at high power. What is stored is not changed."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import measure

from napari_hcrf.geometry import Box, Pair, centres
from napari_hcrf.gui.layers.view import Window

MARGIN = 3
"""The grid pixels that are needed round a window."""


def smoothed(fine: np.ndarray, window: Window, coarse: np.ndarray, box: Box, grid: Pair) -> np.ndarray:
    """`fine` covers the window, and `coarse` holds the same values over a box of the grid.

    Where the two differ, something was drawn more finely than the grid, and is left as it is.
    """
    values = np.unique(coarse)
    if len(values) == 1:
        return fine
    down, across = window.step / grid[0], window.step / grid[1]
    top, left, bottom, right = window.box
    extent = (
        left * across - box.left,
        top * down - box.top,
        right * across - box.left,
        bottom * down - box.top,
    )
    rounded, most = np.zeros((2, *fine.shape), np.uint8)
    for value in values:
        share = ndimage.gaussian_filter((coarse == value) * np.uint8(255), 0.7, mode="nearest")
        enlarged = np.asarray(
            Image.fromarray(share).resize(fine.shape[::-1], Image.Resampling.BILINEAR, extent)
        )
        np.copyto(rounded, value, where=enlarged > most)
        np.maximum(most, enlarged, out=most)
    rows, columns = centres(window.box, window.step, grid)
    differs = fine != coarse[rows - box.top][:, columns - box.left]
    if differs.any():
        np.copyto(rounded, fine, where=ndimage.maximum_filter(differs, 2 * math.ceil(1 / down) + 1))
    return rounded


def trace(mask: np.ndarray, window: Window) -> list[np.ndarray]:
    """Smooth lines round a mask over a window, in level-0 pixels. They pass between the right pixels."""
    box = Box.around(mask).grow(MARGIN).clip(Box.of(mask.shape))
    if not mask.any() or min(box.shape) < 2:
        return []
    mask = mask[box.slices]
    share = ndimage.gaussian_filter(mask.astype(np.float32), 1.2, mode="nearest")
    share = np.where(mask, np.maximum(share, 0.55), np.minimum(share, 0.45))
    corner = np.add(window.box[:2], box[:2]) + 0.5
    return [
        (measure.approximate_polygon(line, 0.1) + corner) * window.step
        for line in measure.find_contours(share, 0.5)
    ]
