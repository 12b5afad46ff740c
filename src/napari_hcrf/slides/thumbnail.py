"""Small pictures of a slide, for lists and maps."""

import numpy as np

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.colour import to_display
from napari_hcrf.slides.slide import Slide


def thumbnail(slide: Slide, side_px: int) -> np.ndarray:
    """The whole slide, at most `side_px` along its longer side."""
    step = max(max(slide.shape) / side_px, 1)
    return _read(slide, Box.of(slide.shape_at((step, step))), step)


def close_up(slide: Slide, centre: Pair, step: float, side_px: int) -> np.ndarray:
    """A square round a level-0 point, whose pixels span `step` level-0 pixels."""
    corner = (round(at / step - side_px / 2) for at in centre)
    return _read(slide, Box.of((side_px, side_px)).shift(*corner), step)


def _read(slide: Slide, box: Box, step: float) -> np.ndarray:
    try:
        return to_display(slide.source.icc_profile)(slide.read(box, (step, step)))
    except SlideError:  # The viewer itself shows what cannot be read.
        return np.full((*box.shape, 3), 128, np.uint8)
