"""Measurements on the lattice of CPEL patches, which the code calls cells."""

from typing import NamedTuple

import numpy as np

LOOKS = 7
"""How many planes `slides.quality.measure` gives."""


class Cells(NamedTuple):
    """float32 arrays of (planes, rows, columns)."""

    logits: np.ndarray
    """For each scale, the classifier's log odds of cancer."""
    shares: np.ndarray
    """For each scale, the mean over the cell of the pixel unary, with glass as 0."""
    looks: np.ndarray
    """Colour and focus, for the quality checks."""

    @staticmethod
    def planes(scales: int) -> int:
        return 2 * scales + LOOKS

    def stack(self) -> np.ndarray:
        return np.concatenate(self)

    @classmethod
    def unstack(cls, planes: np.ndarray) -> "Cells":
        scales = (len(planes) - LOOKS) // 2
        return cls(*np.split(planes, [scales, 2 * scales]))
