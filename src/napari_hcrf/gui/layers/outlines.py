"""Round off the steps of the predictions' grid, for outlines at high power. What is stored is not changed."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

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
