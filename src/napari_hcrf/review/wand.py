"""The wand: the tissue round a point that looks like the tissue at it."""

import numpy as np
from scipy import ndimage

_BLUR_PX = 4
_SAMPLE_PX = 7
_LEAST_TOLERANCE = 6
"""In grey levels, so that an even area is not cut up by its noise."""


def wand(pixels: np.ndarray) -> np.ndarray:
    """Which of a square of RGB pixels are joined to its middle and like it, within the circle that it holds.

    Colours are blurred first, so that it follows kinds of tissue and not single nuclei. How alike they must
    be depends on how much they vary in the square, so it needs no setting.
    """
    radius = len(pixels) // 2
    colours = ndimage.gaussian_filter(pixels.astype(np.float32), (_BLUR_PX, _BLUR_PX, 0))
    from_middle = np.hypot(*(np.indices(pixels.shape[:2]) - radius))
    within = from_middle <= radius
    difference = np.linalg.norm(colours - np.median(colours[from_middle <= _SAMPLE_PX], axis=0), axis=2)
    # Glass is left out of the spread, or beside it all tissue would seem alike.
    stained = within & (colours.min(axis=2) < 220)
    spread = np.linalg.norm(colours[stained].std(axis=0)) if stained.any() else 0
    parts, _ = ndimage.label(within & (difference <= max(spread, _LEAST_TOLERANCE)))
    at_middle = parts[from_middle <= _SAMPLE_PX]
    return ndimage.binary_fill_holes(np.isin(parts, at_middle[at_middle > 0]))
