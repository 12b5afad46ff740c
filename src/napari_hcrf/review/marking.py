"""Stamps for the actions that cover more than the screen holds: a region, an area, a fill."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box, Shape, Step, as_pair, on_grid
from napari_hcrf.review.measuring import Focus
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import Run
from napari_hcrf.store.stamps import PIECE, Mark, Stamp

MAX_FILL_TILES = 400


def over_focus(run: Run, threshold: float, focus: Focus, mark: Mark) -> Iterator[Stamp]:
    """One mark over exactly the attention of a region."""
    step = run.layout.step
    for tile in on_grid(focus.box, step).clip(Box.of(run.layout.shape)).tiles(run.layout.tile_px):
        if (covered := focus.covers(tile, step)).any():
            yield Stamp.over(tile, step, (covered & run.maps(tile).attention(threshold)) * np.uint8(mark))


def over_area(area: Region, shape: Shape, step: Step, mark: Mark) -> Iterator[Stamp]:
    for tile, inside in _tiles_in(area, shape, step):
        yield Stamp.over(tile, step, inside * np.uint8(mark))


def as_shown(area: Region, shape: Shape, run: Run, threshold: float) -> Iterator[Stamp]:
    """Freeze the attention in an area into a person's marks. Marks that are already theirs stay."""
    for tile, inside in _tiles_in(area, shape, run.layout.step):
        attention = run.maps(tile).attention(threshold)
        marks = np.where(attention, np.uint8(Mark.CONFIRM_TUMOUR), np.uint8(Mark.CONFIRM_BENIGN))
        yield Stamp.over(tile, run.layout.step, marks * inside)


def bounds(area: Region) -> Box:
    corners = np.concatenate(area.polygons)
    return Box(
        *np.floor(corners.min(axis=0)).astype(int).tolist(),
        *np.ceil(corners.max(axis=0)).astype(int).tolist(),
    )


def _tiles_in(area: Region, shape: Shape, step: Step) -> Iterator[tuple[Box, np.ndarray]]:
    for tile in on_grid(bounds(area).clip(Box.of(shape)), step).tiles(PIECE):
        if (inside := area.mask(tile, as_pair(step))).any():
            yield tile, inside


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
