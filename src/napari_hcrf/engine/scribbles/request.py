"""What a window asks for, and what it hears back. Both cross between processes, so they need no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.review.blocks import Lattice
from napari_hcrf.review.scribbles import Proposal, Stroke
from napari_hcrf.settings import Settings


@dataclass(frozen=True, eq=False)
class OutlineRequest:
    """Boxes are in level-0 pixels."""

    run: Path
    """The folder of the run whose tissue is outlined, and whose probability is the prior."""
    result: Path
    reader: str
    threshold: float
    settings: Settings
    """They choose the model whose features are used."""
    strokes: tuple[Stroke, ...]
    boxes: tuple[Box, ...] = ()
    """The proposal keeps inside these."""
    blocks: tuple[Lattice, np.ndarray] | None = None
    """If given, it also keeps to the blocks of this mask."""
    ahead: Box | None = None
    """Where the next strokes may fall. Its features are computed when there is nothing else to do."""


class Preparing(NamedTuple):
    """A proposal waits for the features of some tiles."""

    done: int
    total: int


Answer = Preparing | Proposal | str
"""A string says why there will be no proposal."""
