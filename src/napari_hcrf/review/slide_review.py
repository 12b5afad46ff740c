"""One slide under review: its result as it now stands on disk, and what a person can do to it."""

from functools import partial
from typing import Literal

import numpy as np

from napari_hcrf.geometry import Box, Pair, Step, as_pair
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.review import marking
from napari_hcrf.review.editor import Editor
from napari_hcrf.review.known import attributed, threshold_of
from napari_hcrf.review.measuring import Focus, Measurer
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import Opinion
from napari_hcrf.store.records import Request
from napari_hcrf.store.region import Region
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import Run
from napari_hcrf.store.stamps import Mark, Stamp

Decision = Literal["accept", "reject", "revert"]

_MAX_AREA_PIXELS = 1 << 26


class SlideReview:
    def __init__(self, slide: Slide, result: Result, editor: Editor) -> None:
        self.slide, self.result, self.editor = slide, result, editor
        self.opinion = Opinion()
        self.predictions: Predictions | None = None
        self.measurer: Measurer | None = None
        self._loaded: tuple | None = None

    def reload(self, afresh: bool = False) -> bool:
        """Take in what is on disk, and tell whether the run or the opinion has changed."""
        self.result.reload()
        edition = self._edition()
        run_changed = afresh or edition != self._loaded
        if run_changed:
            run = self.result.current_run()
            self.close()
            self.predictions = Predictions(run) if run else None
            self.measurer = (
                Measurer(self.predictions, Corrections(self.result.path)) if self.predictions else None
            )
            self._loaded = edition
        opinion, self.opinion = self.opinion, self.editor.opinion()
        return run_changed or opinion != self.opinion

    def close(self) -> None:
        if self.predictions is not None:
            self.predictions.close()
        self.predictions = self.measurer = None

    @property
    def run(self) -> Run | None:
        return self.predictions.run if self.predictions else None

    @property
    def request(self) -> Request | None:
        """What was asked last."""
        return self.run.record.requests[-1] if self.run and self.run.record.requests else None

    @property
    def summary(self) -> Summary | None:
        """The answer to what was asked last; None unless it ran to its end."""
        return self.request.summary if self.request else None

    @property
    def threshold(self) -> float:
        return threshold_of(self.run, self.opinion.threshold)

    def change_opinion(self, **changes: object) -> None:
        self.opinion = self.opinion.model_copy(update=changes)
        self.editor.change_opinion(**changes)

    def fields_by_doubt(self) -> list[FieldScore]:
        """Fields that do not overlap, the least certain first."""
        return apart(
            sorted(self.summary.fields if self.summary else (), key=lambda field: abs(field.score - 0.5))
        )

    def decide(self, focus: Focus, threshold: float, decision: Decision) -> None:
        """Mark exactly a region that was found at this threshold."""
        # Accepting keeps what was erased from the region, unless that was all of it.
        accept = Mark.TUMOUR if focus.status == "rejected" else Mark.CONFIRM_TUMOUR
        mark = {"accept": accept, "reject": Mark.BENIGN, "revert": Mark.REVERT}[decision]
        if self.run is not None:
            self.editor.add(decision, compute=partial(marking.over_focus, self.run, threshold, focus, mark))

    def mark_reviewed(self, area: Region) -> None:
        if self.run is None:
            self.mark_area("review", area, Mark.CONFIRM_BENIGN)
        else:
            compute = partial(marking.as_shown, area, self.slide.shape, self.run, self.threshold)
            self.editor.add("review", compute=compute)

    def mark_area(
        self, kind: str, area: Region, mark: Mark, step: int = 1, preview: Stamp | None = None
    ) -> None:
        """One mark over an area: as fine as `step`, or as its size allows."""
        while marking.bounds(area).clip(Box.of(self.slide.shape)).area > _MAX_AREA_PIXELS * step**2:
            step *= 2
        compute = partial(marking.over_area, area, self.slide.shape, step, mark)
        self.editor.add(kind, [preview] if preview else [], compute)

    def fill(self, point: Pair, clicked: int, mark: Mark, preview: Stamp) -> None:
        """Spread a mark from a level-0 point over all that is shown as `clicked`, in view or not.

        It is made no coarser than the predictions, or it would leave a fringe of them behind.
        """
        run, threshold, stored = self.run, self.threshold, self.editor.corrections
        step: Step = min(run.layout.step, preview.grid) if run else preview.grid
        down, across = as_pair(step)
        seed = int(point[0] / down), int(point[1] / across)

        def compute() -> list[Stamp]:
            predictions = Predictions(run) if run else None

            def matches(box: Box) -> np.ndarray:
                shown = stored.marks(box, step)
                if predictions is not None:
                    shown = attributed(predictions.maps(box, step).attention(threshold), shown)
                return shown == clicked

            filled = marking.flood(matches, seed, self.slide.shape, step, mark)
            # On a region's very edge the finer grid may disagree with the screen about what was clicked.
            return filled if any(stamp.marks.any() for stamp in filled) else [preview]

        self.editor.add("fill", [preview], compute)

    def _edition(self) -> tuple | None:
        """Changes whenever the run's record does, which can be too large to read every second."""
        try:
            stat = (self.result.path / "runs" / str(self.result.record.current_run) / "run.json").stat()
        except OSError:
            return None
        return self.result.record.current_run, stat.st_ino, stat.st_mtime_ns, stat.st_size


def apart(fields: list[FieldScore]) -> list[FieldScore]:
    """Those of the fields that overlap none before them."""
    kept: list[FieldScore] = []
    boxes = np.zeros((len(fields), 4), np.int64)
    for field in fields:
        top, left, bottom, right = boxes[: len(kept)].T
        box = Box(*field.box)
        if not ((bottom > box.top) & (right > box.left) & (top < box.bottom) & (left < box.right)).any():
            boxes[len(kept)] = box
            kept.append(field)
    return kept
