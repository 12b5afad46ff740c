"""The corrected attention as polygons that follow the edges of pixels, so that nothing is lost."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely

from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Box, uniform_value
from napari_hcrf.geometry.raster import Raster, bounds
from napari_hcrf.progress import OnProgress
from napari_hcrf.review.known import CLASSES, Known, table
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.reading import Reading

_WINDOW_PX = 2048
_SAMPLES = 128**2


class Traced(NamedTuple):
    kind: Known
    polygon: shapely.Polygon
    """Valid, with whole-number corners in level-0 pixels."""


def trace(reading: Reading, progress: OnProgress) -> list[Traced]:
    """Every connected region of one kind, from the top of the slide down."""
    kinds = reading.plane(
        table({known: known for known in CLASSES}) if reading.only_marks else palette.OUTLINED
    )
    return trace_kinds(kinds.read, reading.bounds, progress)


def trace_kinds(read: Callable[[Box], np.ndarray], slide: Box, progress: OnProgress) -> list[Traced]:
    """The same of any picture of `Known`, which `read` gives a level-0 box at a time."""
    whole: list[Traced] = []
    cut: dict[Known, list[shapely.Polygon]] = defaultdict(list)
    for box in slide.tiles(_WINDOW_PX):
        progress(box.top / slide.bottom)
        for region in _regions(read(box), box):
            extent = bounds(region.polygon).grow(1)
            if extent.clip(box) == extent:
                whole.append(region)
            else:
                cut[region.kind].append(region.polygon)
    for kind, pieces in cut.items():
        joined = shapely.get_parts(shapely.union_all(pieces))
        whole += [Traced(kind, polygon) for polygon in shapely.simplify(joined, 0, preserve_topology=False)]
    return sorted(whole, key=lambda region: bounds(region.polygon))


def _regions(kinds: np.ndarray, box: Box) -> list[Traced]:
    if (only := uniform_value(kinds)) is not None:
        return [Traced(Known(only), shapely.box(box.left, box.top, box.right, box.bottom))] if only else []
    # Predictions are coarser than the slide, so most rows and columns repeat the last and can go.
    rows = np.flatnonzero(np.r_[True, (kinds[1:] != kinds[:-1]).any(axis=1)])
    kinds = kinds[rows]
    columns = np.flatnonzero(np.r_[True, (kinds[:, 1:] != kinds[:, :-1]).any(axis=0)])
    kinds = kinds[:, columns]
    ys, xs = np.r_[rows + box.top, box.bottom], np.r_[columns + box.left, box.right]
    regions = []
    for kind in palette.COLOURS:
        if (inside := kinds == kind.value).any():
            lines = np.concatenate([_runs(inside, ys, xs), _runs(inside.T, xs, ys)[..., ::-1]])
            faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(lines)))
            x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T
            filled = inside[ys.searchsorted(y) - 1, xs.searchsorted(x) - 1]
            regions += [Traced(kind, face) for face in faces[filled]]
    return regions


def _runs(inside: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """The straight stretches of boundary between rows, as (stretches, 2 ends, x and y)."""
    sides = np.diff(np.pad(inside, 1).view(np.int8), axis=0)
    row, column = np.nonzero(sides[:, 1:] != sides[:, :-1])
    starts = np.flatnonzero(sides[row, column + 1])
    turns = np.column_stack([xs[column], ys[row]]).astype(float)
    return np.stack([turns[starts], turns[starts + 1]], axis=1)


def sample(plane: Plane, polygon: shapely.Polygon) -> np.ndarray:
    """A plane's values at points spread evenly over a polygon; at least one."""
    box = bounds(polygon)
    step = math.ceil(math.sqrt(box.area / _SAMPLES))
    box = box.scale(1 / step)
    values = plane.read(box, step)[Raster([polygon]).read(box, step) > 0]
    return values if values.size else plane.read(bounds(polygon.point_on_surface().buffer(0.1))).ravel()


def without_holes(polygon: shapely.Polygon) -> list[shapely.Polygon]:
    """The same area in pieces, cut along the left edges of its holes."""
    holes = shapely.get_rings(polygon)[1:]
    if not len(holes):
        return [polygon]
    left, top, right, bottom = polygon.bounds
    cut = np.sort(shapely.bounds(holes)[:, 0])[len(holes) // 2]
    halves = shapely.intersection(polygon, shapely.box([left, cut], top, [cut, right], bottom))
    return [piece for half in shapely.get_parts(halves) if half.area for piece in without_holes(half)]
