"""Stamps for the actions that cover more than the screen holds: foci, an area, a fill."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from scipy import ndimage

from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box, Shape, Step, near_edges, on_grid
from napari_hcrf.review.foci import Focus, covered_by
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import Known, model_calls, table, with_marks
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import PIECE, Mark, Stamp

Decision = Literal["accept", "reject", "revert"]

MAX_FILL_TILES = 400

_WHOLESALE = "accept", "reject", "review", "benign"
"""The kinds of action that pass judgement on the model's work. The others are the reader's own drawing."""
_AS_SHOWN = table({Known.MODEL_TUMOUR: Mark.CONFIRM_TUMOUR, Known.MODEL_BENIGN: Mark.CONFIRM_BENIGN})
_AS_BENIGN = table({Known.MODEL_TUMOUR: Mark.DISMISS, Known.MODEL_BENIGN: Mark.DISMISS})


def over_foci(
    predictions: Predictions,
    corrections: Corrections,
    threshold: float,
    foci: Sequence[Focus],
    decision: Decision,
) -> Iterator[Stamp]:
    """Accept, reject or revert exactly the attention of some foci.

    A decision replaces an earlier decision, but leaves what the reader has drawn or imported.
    """
    grid, step = Grid.of_run(predictions.run), predictions.layout.step
    drawn = Corrections(corrections.path.parent, corrections.reader, _WHOLESALE)
    firm, yielding = {
        "accept": (Mark.TUMOUR, Mark.CONFIRM_TUMOUR),
        "reject": (Mark.BENIGN, Mark.DISMISS),
        "revert": (Mark.REVERT, Mark.REVERT),
    }[decision]
    for tile in grid.tiles(focus.box for focus in foci):
        covered = covered_by(foci, tile, step) & predictions.stored(tile).attention(threshold)
        own = drawn.marks(tile, step)
        if decision != "revert":
            covered &= (own == Mark.NONE.value) | (own == Mark.MODEL_TUMOUR.value) | near_edges(own, 1)
        # Yielding spares the parts of a drawing that are finer than the grid.
        decided = corrections.marks(tile, step) != own
        yield Stamp.over(tile, step, covered * np.where(decided, np.uint8(firm), np.uint8(yielding)))


def over_area(area: Region, shape: Shape, step: Step, mark: Mark) -> Iterator[Stamp]:
    for tile in on_grid(area.box.clip(Box.of(shape)), step).tiles(PIECE):
        yield Stamp.over(tile, step, area.mask(tile, step) * np.uint8(mark))


def as_reviewed(
    predictions: Predictions, corrections: Corrections, threshold: float, area: Region | None, benign: bool
) -> Iterator[Stamp]:
    """Make the model's calls in an area the reader's, or else call them all benign.

    Glass, what was not analysed and what the reader has marked stay as they are.
    """
    grid, step = Grid.of_run(predictions.run), predictions.layout.step
    for tile in filter(predictions.run.has_tile, grid.tiles([area.box] if area else None)):
        known = with_marks(model_calls(predictions.stored(tile), threshold), corrections.marks(tile, step))
        marks = (_AS_BENIGN if benign else _AS_SHOWN)[known]
        yield Stamp.over(tile, step, marks if area is None else marks * area.mask(tile, step))


def has_mark(corrections: Corrections, mark: Mark) -> bool:
    """Whether a mark shows anywhere, looking under each stamp at its own resolution."""
    stamps = corrections.stamps(corrections.index()[:, 0].tolist())
    places = {(stamp.extent, stamp.grid) for stamp in stamps}
    return any((corrections.marks(*place) == mark.value).any() for place in places)


def reach_edge(stamps: Sequence[Stamp], shape: Shape) -> bool:
    """Whether marks touch two opposite edges of a slide, as those of a fill that has leaked do."""
    box = Box.union(piece.box for stamp in stamps for piece in stamp.pieces())
    return (box.top <= 0 and box.bottom >= shape[0]) or (box.left <= 0 and box.right >= shape[1])


def flood(
    matches: Callable[[Box], np.ndarray], seed: Shape, shape: Shape, step: Step, mark: Mark
) -> list[Stamp]:
    """Mark the connected pixels of a grid that match, from a seed on that grid, however far they reach."""
    grid = on_grid(Box.of(shape), step)
    filled: dict[Box, np.ndarray] = {}
    waiting: dict[Box, list[np.ndarray]] = defaultdict(list)

    def reach(points: np.ndarray) -> None:
        """Queue points that all lie in one tile, or all off the grid."""
        if len(points):
            row, column = points[0].tolist()
            if (pixel := Box(row, column, row + 1, column + 1).clip(grid)).area:
                tile = pixel.align(PIECE).clip(grid)
                points = points - (tile.top, tile.left)
                if tile not in filled or not filled[tile][*points.T].all():
                    waiting[tile].append(points)

    reach(np.array([seed]))
    while waiting:
        tile, points = waiting.popitem()
        before = filled.setdefault(tile, np.zeros(tile.shape, bool))
        if len(filled) > MAX_FILL_TILES:
            raise HcrfError("That fill spreads too far, so it was not made. Close the outline, or zoom out.")
        parts, _ = ndimage.label(matches(tile) & ~before)
        reached = parts[*np.concatenate(points).T]
        added = np.isin(parts, reached[reached > 0])
        before |= added
        rows, columns = np.arange(tile.top, tile.bottom), np.arange(tile.left, tile.right)
        for edge in (
            (tile.top - 1, columns[added[0]]),
            (tile.bottom, columns[added[-1]]),
            (rows[added[:, 0]], tile.left - 1),
            (rows[added[:, -1]], tile.right),
        ):
            reach(np.stack(np.broadcast_arrays(*edge), axis=1))
    return [Stamp.over(tile, step, inside * np.uint8(mark)) for tile, inside in filled.items()]
