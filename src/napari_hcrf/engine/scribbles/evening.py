"""Make an outline as coarse as the strokes that it came from. All is on the lattice of sites."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

_BLUR_PER_LENGTH = 0.06
_WIDEST_BLUR = 6.0
_FULL_CHANGE = 1.0
"""Sites whose log odds change by less are evened less, and those that do not change are left alone."""
_CLEAR = 1.0
"""The model's tumour is kept, however small, while its log odds stay this far over the threshold."""


def evened(odds: Tensor, change: Tensor, weight: Tensor, stroked: np.ndarray, length: float) -> Tensor:
    """A change to `odds` that leaves no specks or pinholes on the scale of strokes of this length.

    `weight` is 1 where the other two hold values. Around the `stroked` (row, column) sites the detail stays,
    so that a dab among long strokes still outlines one gland.
    """
    width = min(_BLUR_PER_LENGTH * length, _WIDEST_BLUR)

    def blurred(values: np.ndarray, sigma: float) -> Tensor:
        return torch.from_numpy(ndimage.gaussian_filter(values, sigma, mode="constant", truncate=3))

    total, near = odds + change, np.zeros(odds.shape, np.float32)
    for row, column in stroked.tolist():
        near[*(slice(max(at - round(width), 0), max(at + round(width) + 1, 0)) for at in (row, column))] = 1
    mean = blurred((total * weight).numpy(), width) / blurred(weight.numpy(), width).clamp_min(1e-6)
    share = (change.abs() / _FULL_CHANGE).clamp_max(1) * (1 - blurred(near, width / 2))
    share[(odds > 0) & (total > _CLEAR)] = 0
    return change + share * (mean - total)
