"""Measurements on the lattice of CPEL patches, which the code calls cells."""

from typing import NamedTuple

import numpy as np

LOOKS = 16
"""How many planes `slides.looks.measure` gives."""


class Cells(NamedTuple):
    """float32 arrays of (planes, rows, columns)."""

    logits: np.ndarray
    """For each detector, the classifier's log odds of cancer."""
    shares: np.ndarray
    """For each detector, the mean over the cell of the pixel unary, with glass as 0."""
    looks: np.ndarray
    """Colour, focus, contrast and compression, for the quality checks."""

    @staticmethod
    def planes(detectors: int) -> int:
        return 2 * detectors + LOOKS

    def stack(self) -> np.ndarray:
        return np.concatenate(self)

    @classmethod
    def unstack(cls, planes: np.ndarray, detectors: int) -> "Cells":
        return cls(*np.split(planes, [detectors, 2 * detectors]))
