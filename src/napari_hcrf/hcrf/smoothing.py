"""Post-processing: a Markov random field, then closing, hole filling and opening.

The morphology is on grey levels with flat squares, so cutting its output at any threshold gives the mask
that binary morphology would give at that threshold. That lets a viewer move the threshold for free.
"""

import torch
from torch import Tensor
from torch.nn import functional

from napari_hcrf.hcrf.parameters import Smoothing
from napari_hcrf.hcrf.potentials import window_sum


def smooth(logits: Tensor, valid: Tensor, settings: Smoothing) -> Tensor:
    """Post-processed probabilities from fused log odds; 0 outside `valid`."""
    values = mean_field(logits, valid, settings.mrf_coupling, settings.mrf_iterations)
    values = erode(dilate(values, valid, settings.closing_px), valid, settings.closing_px)
    values = fill_holes(values, valid, settings.hole_px)
    return dilate(erode(values, valid, settings.opening_px), valid, settings.opening_px)


def mean_field(logits: Tensor, valid: Tensor, coupling: float, iterations: int) -> Tensor:
    """Marginals of a Potts model on the 8-neighbourhood, where each agreeing pair gains `coupling`."""
    belief = torch.sigmoid(logits)
    for _ in range(iterations):
        spin = (2 * belief - 1) * valid
        belief = torch.sigmoid(logits + coupling * (window_sum(spin, 3) - spin))
    return belief * valid


def fill_holes(values: Tensor, valid: Tensor, radius: int) -> Tensor:
    """Fill what is enclosed within `radius`: flood it all, then let the level drain out for 2 × radius steps.

    Unbounded filling would depend on the whole slide, and would paint the benign centre of any ring.
    """
    level = dilate(values, valid, radius)
    for _ in range(2 * radius):
        level = torch.maximum(erode(level, valid, 1), values)
    return level


def dilate(values: Tensor, valid: Tensor, radius: int) -> Tensor:
    return _window_max(values * valid, radius) * valid


def erode(values: Tensor, valid: Tensor, radius: int) -> Tensor:
    return (1 - _window_max((1 - values) * valid, radius)) * valid


def _window_max(values: Tensor, radius: int) -> Tensor:
    # Shifted maxima are several times faster on a CPU than max_pool2d on one channel.
    for _ in range(radius):
        padded = functional.pad(values, (1, 1, 1, 1))
        down = torch.maximum(torch.maximum(padded[:-2], padded[1:-1]), padded[2:])
        values = torch.maximum(torch.maximum(down[:, :-2], down[:, 1:-1]), down[:, 2:])
    return values
