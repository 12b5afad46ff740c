"""Classification-probability-based ensemble learning, field by field.

Inputs have a value for each cell (CPEL patch) in their last two axes. Fields start at every cell, so that
a focus on one field's border is in the middle of another.
"""

import torch
from torch import Tensor
from torch.nn import functional

ATTENTION_COVER = 0.5
FOCUS_CELLS = 2
"""Side of the smallest focus that is scored alone: 0.055 mm² in the shipped models."""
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
    """What a field's score is calibrated on, as three logarithms on a new axis 0.

    They are of how far CPEL's normal sum falls below zero, in the field's worst focus and in the whole field,
    and of how much pixel probability the field holds. Each is a sum that benign patches can only add to, so
    they cannot outvote a small cancer.
    """
    against_normal = -functional.logsigmoid(-logits) * votes
    focus_cells = min(FOCUS_CELLS, field_cells)
    worst_focus = field_sums(against_normal, focus_cells)
    for axis in (-2, -1):
        worst_focus = worst_focus.unfold(
            axis, min(field_cells - focus_cells + 1, worst_focus.shape[axis]), 1
        ).amax(-1)
    sums = field_sums(against_normal, field_cells), field_sums(shares * votes, field_cells)
    return torch.log(_FLOOR + torch.stack([worst_focus, *sums]))


def attention_patches(attention: Tensor, cell_px: int) -> Tensor:
    """Which patches of (batch, 1, rows, columns) masks the attention covers by more than half."""
    return functional.avg_pool2d(attention.float(), cell_px) > ATTENTION_COVER
