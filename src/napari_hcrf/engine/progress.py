"""What a running analysis reports. It crosses to the viewer's process, so it needs no torch."""

from pathlib import Path
from typing import NamedTuple

from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import Summary


class Progress(NamedTuple):
    result: Path
    run: Path
    done: int
    total: int
    tile: Box | None = None
    """The tile that has just been stored, in grid pixels."""
    summary: Summary | None = None
    """Only in the last report of a finished analysis."""
