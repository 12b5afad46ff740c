"""Whether tissue is what the models were made for: H&E, in focus.

The limits lie outside the range of the training and validation slides, with room to spare.
"""

import numpy as np
from scipy import ndimage

from napari_hcrf.slides.stain import density, has_stain_hue

_SAMPLE_PX = 32
_SAMPLE_MPP = 1.5
_LOW_POWER_MPP = 3.68

_MAX_FOREIGN_SHARE = 0.4
_MAX_RED_TO_GREEN = 0.9  # haematoxylin alone, as under an immunostain, gives 0.93 or more
_MAX_BLUE_TO_GREEN = 0.92
_MAX_DENSITY = 2.8
_MIN_STRUCTURE = 0.04  # white noise gives 0.025
_MIN_SHARPNESS = 0.2
_FOCUS_WINDOW_CELLS = 5
_FOCUS_MIN_CELLS = 6


def measure(pixels: np.ndarray, cell_px: int, mpp: float, glass: tuple[float, ...]) -> np.ndarray:
    """Seven planes with a value for each cell of a uint8 RGB image, from a sample at the cell's centre.

    They are the red, green and blue densities; the share of foreign colour; and the variance of the green
    density between 1 and 2, between 4 and 8, and beyond 8 sample pixels.
    """
    pool = max(1, round(_SAMPLE_MPP / mpp))
    side = min(_SAMPLE_PX * pool, cell_px // (8 * pool) * 8 * pool)
    centre = slice((cell_px - side) // 2, (cell_px + side) // 2)
    cells = pixels.reshape(len(pixels) // cell_px, cell_px, -1, cell_px, 3)[:, centre, :, centre]
    densities = density(cells.swapaxes(1, 2), glass)
    foreign = (densities.max(axis=0) > 0.15) & ~has_stain_hue(densities)
    levels = [_pool(densities[1], pool)]
    for _ in range(3):
        levels.append(_pool(levels[-1], 2))
    levels.append(levels[-1].mean(axis=(-2, -1), keepdims=True))
    power = [np.square(level, dtype=np.float64).mean(axis=(-2, -1)) for level in levels]
    # Tissue is smoother from pixel to pixel at higher power, and noise is not.
    bands = power[0] - power[1], power[2] - power[3], (power[3] - power[4]) * pool * mpp / _LOW_POWER_MPP
    return np.array([*densities.mean(axis=(-2, -1)), foreign.mean(axis=(-2, -1)), *bands], np.float32)


def is_h_and_e(looks: np.ndarray, votes: np.ndarray) -> bool:
    red, green, blue, foreign = looks[:4, votes].mean(axis=1)
    finest, _, coarsest = looks[4:, votes]
    return bool(
        foreign <= _MAX_FOREIGN_SHARE
        and red <= _MAX_RED_TO_GREEN * green
        and blue <= _MAX_BLUE_TO_GREEN * green
        and green <= _MAX_DENSITY
        and np.quantile(coarsest / (finest + 1e-12), 0.75) > _MIN_STRUCTURE
    )


def blurred(looks: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The voting cells whose surroundings have lost their fine detail."""
    window = np.ones((_FOCUS_WINDOW_CELLS,) * 2)
    finest, middle, count = (
        ndimage.convolve(np.where(votes, plane, 0.0), window, mode="constant")
        for plane in (*looks[4:6], votes)
    )
    return votes & (finest < _MIN_SHARPNESS * middle) & (count >= min(_FOCUS_MIN_CELLS, count.max()))


def _pool(values: np.ndarray, size: int) -> np.ndarray:
    corners = [values[..., row::size, column::size] for row in range(size) for column in range(size)]
    return sum(corners[1:], corners[0]) / len(corners)
