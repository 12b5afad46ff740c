"""One slide under one reader's review: its result as it now stands on disk, and what they can do to it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.review import marking
from napari_hcrf.review.blind import Blind, withholds_model, withholds_readers
from napari_hcrf.review.consensus import Difference, TwoReaders
from napari_hcrf.review.draft import Draft
from napari_hcrf.review.editor import Editor
from napari_hcrf.review.figures import Measures
from napari_hcrf.review.foci import Focus
from napari_hcrf.review.fragments import Fragment
from napari_hcrf.review.glass import Glass
from napari_hcrf.review.marking import Decision
from napari_hcrf.review.measuring import Measurer
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.review.reading import threshold_of
from napari_hcrf.review.scribbles import Proposal, Scope, Stroke
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import Opinion
from napari_hcrf.store.records import Request
from napari_hcrf.store.region import Region
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import Run
from napari_hcrf.store.stamps import Mark, Stamp

_NOTHING_TO_REVIEW = "Nothing was marked: there is no analysed tissue there that lacks your mark."
_ALREADY_MARKED = "Nothing changed: what you drew there stays. Paint over it, or revert it."


class SlideReview:
    def __init__(self, slide: Slide, result: Result, editor: Editor, blind: Blind = "off") -> None:
        self.slide, self.result, self.editor = slide, result, editor
        self.blind, self.glass = blind, Glass(slide)
        self.keeps_to_tissue = True
        self.pair: TwoReaders | None = None
        """This reader and another, while both are shown."""
        self.difference: Difference | None = None
        """The place of theirs that is being settled."""
        self.strokes: tuple[Stroke, ...] = ()
        self.proposal: Proposal | None = None
        self.draft: Draft | None = None
        """The image's old mask, while its data set is being relabelled."""
        self.opinion = Opinion()
        self.predictions: Predictions | None = None
        self.measurer: Measurer | None = None
        self.watched: str | None = None
        """The key of a run to show in place of the current one, such as one that is under way."""
        self._loaded: tuple | None = None

    def reload(self, afresh: bool = False) -> bool:
        """Take in what is on disk, and tell whether the run or the opinion has changed."""
        self.result.reload()
        opinion, self.opinion = self.opinion, self.editor.opinion()
        key = self.watched or self.result.record.current_run
        edition = self._edition(key), self.withholds_model
        run_changed = afresh or edition != self._loaded
        if run_changed:
            run = self.result.find_run(key) if key else None
            self.close()
            if run is not None:
                self.predictions = Predictions(run, withheld=self.withholds_model)
                self.measurer = Measurer(self.predictions, Corrections(self.result.path, self.reader))
            self._loaded = edition
        return run_changed or opinion != self.opinion

    def close(self) -> None:
        if self.predictions is not None:
            self.predictions.close()
        self.predictions = self.measurer = None

    @property
    def reader(self) -> str:
        return self.editor.reader

    @property
    def withholds_model(self) -> bool:
        return withholds_model(self.blind, self.opinion.verdict)

    @property
    def withholds_readers(self) -> bool:
        return withholds_readers(self.blind, self.opinion.verdict)

    @property
    def run(self) -> Run | None:
        return self.predictions.run if self.predictions else None

    @property
    def request(self) -> Request | None:
        """The last that was finished or, if none was, the last that was started."""
        requests = self.run.record.requests if self.run else ()
        return next(reversed([each for each in requests if each.summary] or requests), None)

    @property
    def summary(self) -> Summary | None:
        return self.request.summary if self.request and not self.withholds_model else None

    @property
    def threshold(self) -> float:
        return threshold_of(self.run, self.opinion)

    def export_options(self) -> dict[str, Any]:
        """What makes an export show this slide, this reader and the run on show, once that has a verdict."""
        if self.withholds_model:
            raise HcrfError("An export shows the model's work, which is hidden. Give your verdict first.")
        return {"slide": self.slide, "reader": self.reader, "run": self.watched if self.summary else None}

    def change_opinion(self, **changes: object) -> None:
        self.opinion = self.opinion.model_copy(update=changes)
        self.editor.change_opinion(**changes)

    def set_threshold(self, threshold: float | None) -> None:
        """Choose the attention's threshold for the model on show; None for the model's own."""
        if self.run is not None:
            chosen = self.opinion.thresholds | {self.run.provenance.model_hash: threshold}
            self.change_opinion(thresholds={model: value for model, value in chosen.items() if value})

    def exclude(self, fragment: Fragment, measures: Measures, excluded: bool) -> None:
        """Leave a fragment out of the reader's measures, or count it again."""
        others = [point for point in self.opinion.excluded if measures.fragment_at(point) != fragment]
        self.change_opinion(excluded=(*others, *[fragment.point] * excluded))

    def fields_by_doubt(self) -> list[FieldScore]:
        """Fields that do not overlap, the least certain first."""
        return apart(
            sorted(self.summary.fields if self.summary else (), key=lambda field: abs(field.score - 0.5))
        )

    def fresh_predictions(self) -> Predictions | None:
        """The run as it is shown now, for work that must finish even after this slide is closed."""
        return Predictions(self.run, withheld=self.withholds_model) if self.run else None

    def decide(self, foci: Sequence[Focus], threshold: float, decision: Decision) -> None:
        """Mark exactly some foci that were found at this threshold, as one action."""
        if (predictions := self.fresh_predictions()) and foci:
            compute = partial(
                marking.over_foci, predictions, self.editor.corrections, threshold, foci, decision
            )
            self.editor.add(decision, compute=compute, if_empty=_ALREADY_MARKED)

    def mark_reviewed(self, area: Region | None, benign: bool = False) -> None:
        """Make the model's calls in an area or everywhere the reader's own, or call them all benign.

        They are benign, too, once the reader has called the slide so: they cannot mean to confirm its foci.
        """
        if (predictions := self.fresh_predictions()) is None:
            raise HcrfError("Classify the slide first: only what was analysed can be marked as reviewed.")
        benign = benign or self.opinion.verdict == "normal"
        compute = partial(
            marking.as_reviewed, predictions, self.editor.corrections, self.threshold, area, benign
        )
        self.editor.add("review", compute=compute, if_empty=_NOTHING_TO_REVIEW)

    def accept_proposal(self, scope: Scope) -> None:
        """Make the outline that was proposed from the strokes the reader's marks, as one action."""
        if self.proposal is not None:
            detail = self.proposal.detail(self.strokes, scope)
            self.editor.add("scribble", self.proposal.stamps, if_empty=_NOTHING_TO_REVIEW, detail=detail)
            self.strokes, self.proposal = (), None

    def call_benign(self) -> None:
        """Give the verdict of no carcinoma and mark all analysed tissue benign, as one action."""
        predictions, threshold, stored = self.fresh_predictions(), self.threshold, self.editor.corrections

        def compute() -> Iterable[Stamp]:
            if marking.has_mark(stored, Mark.TUMOUR):
                raise HcrfError("You have marked tumour on this slide. Reject, erase or undo that first.")
            return marking.as_reviewed(predictions, stored, threshold, None, True) if predictions else []

        self.editor.add("benign", compute=compute, verdict="normal")

    def _edition(self, key: str | None) -> tuple | None:
        """Changes whenever a run's record does, which can be too large to read every second."""
        try:
            stat = (self.result.path / "runs" / str(key) / "run.json").stat()
        except OSError:
            return None
        return key, stat.st_ino, stat.st_mtime_ns, stat.st_size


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
