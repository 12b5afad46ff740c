"""Read around the damaged parts of a slide."""

import numpy as np

from napari_hcrf.errors import UnreadableRegionError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.slide import Slide


def read_what_remains(slide: Slide, box: Box, step: Pair, block_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Pixels, and a mask of the blocks that could not be read, which are white."""
    unreadable = np.zeros(box.shape, bool)
    try:
        return slide.read(box, step), unreadable
    except UnreadableRegionError:
        pixels = np.full((*box.shape, 3), 255, np.uint8)
    for block in box.tiles(block_px):
        try:
            pixels[block.within(box).slices] = slide.read(block, step)
        except UnreadableRegionError:
            unreadable[block.within(box).slices] = True
    return pixels, unreadable
