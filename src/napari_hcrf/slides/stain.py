"""The colours of H&E, as optical densities."""

import numpy as np

WHITE = (255.0, 255.0, 255.0)


def density(pixels: np.ndarray, glass: tuple[float, ...] = WHITE) -> np.ndarray:
    """Optical density of uint8 RGB against the glass, as float32 planes: red, green, blue."""
    levels = np.arange(256, dtype=np.float32).clip(1)
    tables = np.log(np.array(glass, np.float32)[:, None] / levels).clip(0)
    return np.stack([tables[channel].take(pixels[..., channel]) for channel in range(len(glass))])


def has_stain_hue(densities: np.ndarray) -> np.ndarray:
    """Where the hue is one that H&E can give.

    Both dyes absorb green most, or nearly so. Dust and black ink are grey, blue and green inks absorb red,
    and the brown of immunostains absorbs blue.
    """
    red, green, blue = densities
    return (blue <= 1.05 * green) & (red <= 1.3 * green) & (np.minimum(red, blue) < 0.88 * green)
