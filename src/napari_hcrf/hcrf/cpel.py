"""Classification-probability-based ensemble learning, field by field.

Inputs have a value for each cell (CPEL patch) in their last two axes. Fields start at every cell, so that
a focus on one field's border is in the middle of another.
"""

import torch
from torch import Tensor
from torch.nn import functional

ATTENTION_COVER = 0.5
_FLOOR = 0.01


def field_sums(values: Tensor, field_cells: int) -> Tensor:
    """The sum over each field. An image smaller than a field is one field."""
    for axis in (-2, -1):
        values = values.unfold(axis, min(field_cells, values.shape[axis]), 1).sum(-1)
    return values


def cpel_sums(logits: Tensor, votes: Tensor, field_cells: int) -> Tensor:
    """Sums of log probabilities over each field's voting patches: normal, then abnormal, on a new axis 0."""
    return field_sums(functional.logsigmoid(torch.stack([-logits, logits])) * votes, field_cells)


def evidence(logits: Tensor, shares: Tensor, votes: Tensor, field_cells: int) -> Tensor:
    """What a field's score is calibrated on, on a new axis 0: how far CPEL's normal sum falls below zero,
    and how much pixel probability the field holds. Benign patches add nothing to either, and take nothing
    away, so they cannot outvote a small focus.

    An image with under half a field of tissue is taken as a sample of half a field, or a region drawn tightly
    round a cancer would score low.
    """
    against_normal = -cpel_sums(logits, votes, field_cells)[0]
    sums = torch.stack([against_normal, field_sums(shares * votes, field_cells)])
    return torch.log(_FLOOR + sums * (field_cells**2 / 2 / votes.sum().clamp_min(1)).clamp_min(1))


def image_logit(field_logits: Tensor, votes: Tensor, field_cells: int) -> Tensor:
    """The log of the mean odds over the tissue, each patch taking those of its worst field.

    The worst fields dominate the mean, yet more tissue of the same kind leaves it where it was.
    """
    rows, columns = (min(field_cells, size) for size in votes.shape)
    padded = functional.pad(field_logits, (columns - 1, columns - 1, rows - 1, rows - 1), value=-torch.inf)
    worst = padded.unfold(0, rows, 1).amax(-1).unfold(1, columns, 1).amax(-1)[votes > 0]
    return worst.logsumexp(0) - torch.tensor(float(len(worst))).log()


def attention_patches(attention: Tensor, cell_px: int) -> Tensor:
    """Which patches of (batch, 1, rows, columns) masks the attention covers by more than half."""
    return functional.avg_pool2d(attention.float(), cell_px) > ATTENTION_COVER
