"""What the reader's hand tools store: strokes, areas, fills and tidying."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box, Pair, Step, as_pair
from napari_hcrf.review import marking, tidying
from napari_hcrf.review.foci import Focus
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import CLASSES, Known, is_any
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp

_MAX_AREA_PIXELS = 1 << 26
_ON_GLASS = "That is glass, so nothing was marked. To mark it, untick Keep to the tissue, under Tidy."
_NOTHING_TO_TIDY = "Nothing changed. Tidying works on your marks of the chosen class, or on the chosen foci."


def stroke(review: SlideReview, stamp: Stamp, loop_gap_px: int | None = None) -> None:
    """Store what was painted. With `loop_gap_px`, a loop is closed and its unmarked inside is filled."""
    mark = int(stamp.marks.max())

    def compute() -> list[Stamp]:
        if loop_gap_px is None or not (inside := tidying.inside_loop(stamp.marks > 0, loop_gap_px)).any():
            return [stamp]
        inside &= ~is_any(review.editor.corrections.marks(stamp.extent, stamp.grid), CLASSES)
        return [stamp._replace(marks=stamp.marks + inside * np.uint8(mark))]

    _add(review, _kind(mark), [stamp], compute)


def mark_area(
    review: SlideReview, area: Region, mark: Mark, step: int = 1, preview: Stamp | None = None
) -> None:
    """One mark over an area: as fine as `step`, or as its size allows."""
    shape = review.slide.shape
    while area.box.clip(Box.of(shape)).area > _MAX_AREA_PIXELS * step**2:
        step *= 2
    compute = partial(marking.over_area, area, shape, step, mark)
    if mark == Mark.REVERT:
        review.editor.add("revert", compute=compute)
    else:
        _add(review, _kind(mark), [preview] if preview else [], compute)


def fill(review: SlideReview, point: Pair, clicked: Known, mark: Mark, preview: Stamp) -> None:
    """Spread a mark from a level-0 point over all that is known as `clicked`, in view or not.

    So a fill that leaks through a gap stops at the tissue's edge. It is made no coarser than the
    predictions, or it would leave a fringe of them behind.
    """
    predictions, threshold, shape = review.fresh_predictions(), review.threshold, review.slide.shape
    step: Step = min(predictions.layout.step, preview.grid) if predictions else preview.grid
    down, across = as_pair(step)
    seed = int(point[0] / down), int(point[1] / across)

    def compute() -> list[Stamp]:
        known = Plane(predictions, threshold, review.editor.corrections)
        filled = marking.flood(lambda box: known.read(box, step) == clicked.value, seed, shape, step, mark)
        # On a region's very edge the finer grid may disagree with the screen about what was clicked.
        filled = filled if any(stamp.marks.any() for stamp in filled) else [preview]
        if clicked in (Known.GLASS, Known.NOT_ANALYSED) and marking.reach_edge(filled, shape):
            raise HcrfError("That fill would run out over the glass, so it was not made. Close the outline.")
        return filled

    _add(review, "fill", [preview], compute)


def tidy(review: SlideReview, name: str, mark: Mark, foci: Sequence[Focus] = ()) -> None:
    """One of `tidying.TIDYINGS`, on some foci or else on the whole slide."""
    grid = Grid.of(review.run, review.slide.shape, review.slide.spacing_um)
    calls = Plane(review.fresh_predictions(), review.threshold)
    compute = partial(tidying.tidy, name, mark, foci, grid, calls, review.editor.corrections)
    _add(review, name, [], compute, _NOTHING_TO_TIDY)


def _add(
    review: SlideReview,
    kind: str,
    preview: list[Stamp],
    compute: Callable[[], Iterable[Stamp]],
    if_empty: str = _ON_GLASS,
) -> None:
    if review.keeps_to_tissue:
        predictions, anywhere = review.fresh_predictions(), compute
        review.editor.add(
            kind,
            preview,
            lambda: review.glass.spare(anywhere(), predictions, review.editor.corrections, review.draft),
            if_empty=if_empty,
        )
    else:
        review.editor.add(kind, preview, compute, if_empty="" if preview else if_empty)


def _kind(mark: int) -> str:
    return "erase" if mark == Mark.BENIGN else "paint"
