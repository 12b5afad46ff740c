"""A result as one reader sees it at one moment: the model's work, their own, and how much was analysed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box, Step
from napari_hcrf.hcrf.summary import FLAW_WORDS, REASON_WORDS, RESEARCH_USE, Summary
from napari_hcrf.review.figures import Measures
from napari_hcrf.review.known import Known
from napari_hcrf.review.measuring import Measurer
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.actions import readers_of
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import Opinion, load_opinion
from napari_hcrf.store.readers import reader_key
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import Maps, Run
from napari_hcrf.store.stamps import touching

AnyResult = Result | str | os.PathLike[str]
Coverage = Literal["complete", "region", "unfinished", "not-classified"]

NOT_REVIEWED = "Not reviewed:"
LOST_TILES = "Some of the stored predictions are missing, and count as not analysed. Classify again."
_CAVEATS: dict[Coverage, str] = {
    "region": "Only part of this slide was analysed. Nothing is known about the rest.",
    "unfinished": "The analysis is unfinished. Nothing is known about the parts that it did not reach.",
    "not-classified": "This slide has not been classified. Nothing is known outside the corrections.",
}


def threshold_of(run: Run | None, opinion: Opinion) -> float:
    """The reader's threshold for this run's model, or else the model's own."""
    return opinion.thresholds.get(run.provenance.model_hash, run.layout.threshold) if run else 0.5


class Reading:
    """`slide` is needed only when the result's record does not lead to it. `run` is a finished run's key.

    With `only_marks`, its pictures show nothing as known but the reader's classes.
    """

    def __init__(
        self,
        result: AnyResult,
        slide: Slide | None = None,
        reader: str | None = None,
        run: str | None = None,
        only_marks: bool = False,
    ) -> None:
        self.result = Result(result.path if isinstance(result, Result) else result)
        self.record, self.run = self.result.record, self.result.run(run)
        if self.run is not None:
            made = self.run.provenance
            self.record = self.record.model_copy(
                update={"spacing_um": made.spacing_um, "scale_source": made.scale_source}
            )
        if slide is not None and slide.fingerprint == self.record.fingerprint:
            # The old name may be a patient's.
            self.record = self.record.model_copy(
                update={"name": slide.name, "path": str(slide.path) if slide.path else self.record.path}
            )
        self.corrections = Corrections(self.result.path, reader)
        self.reader = self.corrections.reader
        self.opinion = load_opinion(self.result.path, self.reader)
        self.threshold = threshold_of(self.run, self.opinion)
        self.requests = self.run.record.requests if self.run else ()
        self.summary: Summary | None = self.run.summary() if self.run else None
        self.bounds = Box.of(self.record.shape)
        self.given_slide, self.only_marks = slide, only_marks

    @property
    def coverage(self) -> Coverage:
        if self.summary:
            return "complete"
        if not self.requests:
            return "not-classified"
        return "region" if all(request.summary for request in self.requests) else "unfinished"

    @property
    def caveat(self) -> str:
        """Why the absence of tumour in an export may mean nothing; empty when there is no such reason."""
        caveats = [LOST_TILES] if self.run and self.run.lost_tiles else []
        if self.summary is None:
            caveats.append(_CAVEATS[self.coverage])
        elif not self.summary.is_assessable:
            caveats.append(f"This slide is not assessable. {REASON_WORDS[self.summary.reason]}")
        else:
            caveats += [REASON_WORDS["unreadable"]] if self.summary.unreadable_area_mm2 else []
            caveats += [
                f"Some tissue is {FLAW_WORDS[part.flaw]}, and was not judged."
                for part in self.summary.unjudged
            ]
        return " ".join([*caveats, *(self.summary.notes if self.summary else ())])

    @property
    def notice(self) -> str:
        """What every export says of itself."""
        return " ".join(filter(None, (self.caveat, self.unreviewed_note, RESEARCH_USE)))

    @cached_property
    def unreviewed_note(self) -> str:
        """How much of the tissue, and of the tumour shown, the reader has not marked."""
        if self._measurer is None or not (found := self._measurer.measure(self.threshold)).fragments:
            return ""
        tissue, tumour = found.reader.tissue_area_mm2, found.unreviewed_tumour_area_mm2
        if (share := 1 - found.reviewed_area_mm2 / tissue) < 1e-6:
            return "All the analysed tissue has been reviewed."
        # Rounding must not make a little read as none, or nearly all as all.
        percent = min(max(round(100 * share), 1), 99 if found.reviewed_area_mm2 else 100)
        words = f"{NOT_REVIEWED} {percent}% of the tissue"
        if self.only_marks:
            return f"{words}, which is left unknown."
        return (
            f"{words}, with {100 * tumour / found.reader.tumour_area_mm2:.3g}% of the tumour."
            if tumour
            else f"{words}."
        )

    @cached_property
    def readers(self) -> list[str]:
        return readers_of(self.result.path)

    @property
    def other_readers(self) -> list[str]:
        return [name for name in self.readers if reader_key(name) != reader_key(self.reader)]

    @property
    def has_read(self) -> bool:
        """Whether this reader has stored anything."""
        return self.readers != self.other_readers

    @property
    def reader_caveat(self) -> str:
        """Says so when this reader has stored nothing and others have, as they may have been meant."""
        if self.has_read or not self.other_readers:
            return ""
        others = ", ".join(map(repr, self.other_readers))
        return f"It has no work by {self.reader!r}. Choose another reader (--reader) for that of {others}."

    @property
    def has_model_figures(self) -> bool:
        """Whether the model's measures are of the whole slide and mean something."""
        return bool(self.run and self.summary and self.summary.is_assessable and not self.run.lost_tiles)

    @property
    def has_reader_figures(self) -> bool:
        """False for a slide that is not assessable, unless the reader has marked it."""
        if self.run is None or self.run.lost_tiles:
            return False
        return self.summary is None or self.summary.is_assessable or self.is_marked(self.bounds)

    def plane(
        self,
        values: np.ndarray | None = None,
        shade: Callable[[Maps], np.ndarray] | None = None,
        marked: bool = True,
    ) -> Plane:
        """The slide as a picture; by default, of `Known` itself. Unless `marked`, without the marks."""
        if self.only_marks:
            values = np.arange(256, dtype=np.uint8) if values is None else values.copy()
            values[Known.MODEL_TUMOUR] = values[Known.NOT_ANALYSED]
            return Plane(None, self.threshold, self.corrections, values)
        return Plane(self._predictions, self.threshold, self.corrections if marked else None, values, shade)

    def known(self, box: Box, step: Step = 1) -> np.ndarray:
        """What is known at the centres of pixels that span `step` level-0 pixels."""
        return self.plane().read(box, step)

    def measure(self) -> Measures | None:
        """None for a slide that has no run."""
        return self._measurer.measure(self.threshold, self.opinion.excluded) if self._measurer else None

    def stored_layout(self) -> tuple[int, tuple[Box, ...]]:
        """The orientation that was applied to the slide's stored pixels, and its scenes."""
        if self.record.orientation is not None:
            return self.record.orientation, tuple(Box(*box) for box in self.record.scenes)
        # An older result does not say, and its slide may be gone.
        with suppress(SlideError), self.slide() as slide:
            return slide.orientation, slide.scenes
        return 1, ()

    def forget(self) -> None:
        """Let go of what was read for measuring, so that memory does not grow with a batch."""
        for name in ("_measurer", "_predictions"):
            vars(self).pop(name, None)

    def is_marked(self, box: Box) -> bool:
        """Whether a mark may touch this level-0 box."""
        return bool(len(touching(self._index, box)))

    @contextmanager
    def slide(self) -> Iterator[Slide]:
        if self.given_slide is not None:
            yield self._checked(self.given_slide)
            return
        if self.record.path is None:
            raise SlideError(f"{self.record.name} is not a file. Export from napari, or give the slide.")
        if not Path(self.record.path).exists():
            raise SlideError(
                f"The slide is no longer at {self.record.path}. Give its new place with --slide."
            )
        with open_slide(self.record.path) as slide:
            yield self._checked(slide)

    def _checked(self, slide: Slide) -> Slide:
        if slide.fingerprint != self.record.fingerprint:
            raise SlideError(f"{slide.name} is not the image that {self.result.path.name} was made from.")
        return slide

    @cached_property
    def _predictions(self) -> Predictions | None:
        return Predictions(self.run) if self.run else None

    @cached_property
    def _measurer(self) -> Measurer | None:
        return Measurer(self._predictions, self.corrections) if self._predictions else None

    @cached_property
    def _index(self) -> np.ndarray:
        return self.corrections.index()
