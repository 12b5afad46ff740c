"""Where a slide is bare glass, which the reader's tools keep off."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from napari_hcrf.errors import ResultError, SlideError
from napari_hcrf.geometry import Box, Step, centres, on_grid
from napari_hcrf.review.draft import Draft
from napari_hcrf.review.known import Known
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue.finding import SURVEY_MPP, survey
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Stamp


class Glass:
    """The run says where it is. Where nothing was analysed, the slide is surveyed, once, as for a run."""

    def __init__(self, slide: Slide) -> None:
        self._slide = slide

    def spare(
        self,
        stamps: Iterable[Stamp],
        predictions: Predictions | None,
        corrections: Corrections,
        draft: Draft | None = None,
    ) -> Iterator[Stamp]:
        """The same stamps without what falls on unmarked glass. Their `step` must be 1."""
        plane = Plane(predictions, predictions.layout.threshold if predictions else 1, corrections)
        requests = predictions.run.record.requests if predictions else ()
        summaries = [request.summary for request in requests if request.summary]
        doubtful = [Box(*box) for summary in summaries for part in summary.unjudged for box in part.boxes]
        for stamp in stamps:
            if not stamp.marks.any():
                continue
            box = stamp.extent
            try:
                known = plane.read(box, stamp.grid)
            except ResultError:  # Damaged predictions must not cost the stroke.
                yield stamp
                continue
            is_glass = known == Known.GLASS.value
            for each in doubtful:  # Faded or inked tissue can look like glass.
                if (part := on_grid(each, stamp.grid).clip(box)).area:
                    is_glass[part.within(box).slices] = False
            if (unseen := known == Known.NOT_ANALYSED.value).any():
                is_glass |= unseen & self._surveyed_glass(box, stamp.grid)
            if draft is not None:  # An old mask that strays onto the glass can be erased there.
                is_glass &= draft.old(box, stamp.grid) == 0
            yield stamp._replace(marks=stamp.marks * ~is_glass)

    def _surveyed_glass(self, box: Box, step: Step) -> np.ndarray:
        if self._survey is None:
            return np.zeros(box.shape, bool)
        rows, columns = centres(box, step, self._slide.step_at(SURVEY_MPP))
        return self._survey.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    @cached_property
    def _survey(self) -> np.ndarray | None:
        """None where glass cannot be told from tissue: without a pixel size, or in what is not H&E."""
        if self._slide.spacing_um is None or not self._slide.source.brightfield:
            return None
        try:
            found = survey(self._slide, SURVEY_MPP)
        except SlideError:  # The stroke is then kept whole.
            return None
        return ~(found.tissue | found.unreadable | (found.hidden > 0)) if found.tissue.any() else None
