"""Changes to uint8 RGB that stand for another stain, a poor scan or a marked slide."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFilter

from napari_hcrf_training.evaluation.pieces import GLASS

Change = Callable[[np.ndarray], np.ndarray]

_INKS = {"blue": (1.0, 0.7, 0.15), "green": (1.0, 0.3, 0.7), "black": (1.0, 1.0, 1.0)}
"""Red, green and blue densities."""


def stained(pixels: np.ndarray, strength: float, glass: int = 255) -> np.ndarray:
    """With its optical density multiplied."""
    return (glass * (np.arange(256).clip(1, glass) / glass) ** strength).round().astype(np.uint8)[pixels]


def compressed(pixels: np.ndarray, quality: int) -> np.ndarray:
    saved = io.BytesIO()
    Image.fromarray(pixels).save(saved, "JPEG", quality=quality)
    return np.array(Image.open(saved))


def blurred(pixels: np.ndarray, sigma_px: float) -> np.ndarray:
    return np.array(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma_px)))


def inked(pixels: np.ndarray, ink: str, density: float) -> np.ndarray:
    return (pixels * np.exp(-density * np.array(_INKS[ink]))).round().astype(np.uint8)


DEGRADATIONS: dict[str, Change] = {
    "unchanged": np.asarray,
    **{f"blurred by σ {sigma} µm": partial(blurred, sigma_px=sigma) for sigma in (1, 2, 3, 5, 10, 30)},
    **{
        f"faded to {each:.0%}": partial(stained, strength=each, glass=GLASS)
        for each in (0.5, 0.3, 0.2, 0.1, 0.05)
    },
    **{f"JPEG at quality {each}": partial(compressed, quality=each) for each in (40, 20, 10, 5, 1)},
    **{
        f"under {ink} ink of density {density}": partial(inked, ink=ink, density=density)
        for ink in _INKS
        for density in (0.5, 2)
    },
}
"""From mild to total, for pixels of 1 µm."""
