"""A list of slides, in their cases, that classify in the background."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_hcrf.engine.progress import Progress
from napari_hcrf.engine.worker.client import Job
from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.blind import withholds_model
from napari_hcrf.review.cases import Grouping
from napari_hcrf.review.results import SlideStatus, settings_in_list, status_of
from napari_hcrf.review.selection import Origin
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide

# Statuses are read in batches, as each answer waits for the window to finish drawing.
_BATCH, _BATCH_S = 100, 0.2


@dataclass(eq=False)
class Row:
    path: Path
    status: SlideStatus = field(default_factory=SlideStatus)
    is_looked_up: bool = False
    due: Literal["if needed", "always"] | None = "if needed"
    """Whether to classify it once it has been looked up."""
    failure: str = ""
    job: Job | None = None
    """While it waits or runs."""

    @property
    def needs_size(self) -> bool:
        return self.is_looked_up and self.status.spacing_um is None and self.job is None


class Tally:
    """The rows in each state, kept up one row at a time."""

    def __init__(self) -> None:
        self.classified: set[Row] = set()
        self.read: set[Row] = set()
        self.queued: set[Row] = set()
        self.needing_size: set[Row] = set()

    def count(self, row: Row) -> None:
        for rows, belongs in (
            (self.classified, row.status.summary),
            (self.read, row.status.own_verdict),
            (self.queued, row.job or row.due),
            (self.needing_size, row.needs_size),
        ):
            rows.add(row) if belongs else rows.discard(row)


class ModelView(NamedTuple):
    """As much of the model's work on a slide as the reader may see."""

    summary: Summary | None = None
    model: str = ""
    state: str = ""
    """Why there is no summary."""


class Worklist(QObject):
    listed = Signal()
    regrouped = Signal()
    """The cases are others, or what may be seen of every row is."""
    row_changed = Signal(object)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self.current = current
        self.rows: dict[Path, Row] = {}
        self.origin = Origin()
        self.grouping = Grouping((), current.result_finder.store)
        self.tally = Tally()
        self._settings, self._fallback = current.settings, Settings()
        self._reader, self._blind = current.reader, current.blind
        self._to_look_up: OrderedDict[Row, None] = OrderedDict()
        self._asked: tuple[list[Row], str]
        self._unsaved: set[Row] = set()
        self._looking, self._opening = Latest(self), Latest(self)
        self._looking.done.connect(self._on_looked_up)
        self._opening.done.connect(current.slides.open)
        self._opening.failed.connect(current.complain)
        current.classifier.progressed.connect(self._on_progress)
        current.classifier.ended.connect(self._on_ended)
        current.switched.connect(self._follow_reader)
        current.switched.connect(self._follow_blind)
        for signal in (current.changed, current.marks_changed, current.saving.changed):
            signal.connect(self._on_slide_changed)

    @property
    def busy(self) -> bool:
        return self._looking.busy or self._opening.busy or bool(self.tally.queued)

    @property
    def shown(self) -> Row | None:
        """The row of the slide on show."""
        review = self.current.review
        return self.rows.get(review.slide.path) if review and review.slide.path else None

    def model_view(self, row: Row) -> ModelView:
        """The one source of a row's model cells, and of the model's part in cases, filters and sorting."""
        if row.failure:
            return ModelView(state="Failed")
        if row.status.summary is not None:
            if withholds_model(self._blind, row.status.own_verdict):
                return ModelView(state="Hidden")
            return ModelView(row.status.summary, row.status.model)
        classifier = self.current.classifier
        if row.job is not None and row.job is classifier.job and (progress := classifier.progress):
            return ModelView(state=f"{progress.done / max(progress.total, 1):.0%}")
        if row.job is not None or row.due:
            return ModelView(state="Waiting")
        return ModelView(state="No pixel size" if row.needs_size else "No verdict")

    def show(self, paths: Iterable[Path], settings: Settings, origin: Origin | None = None) -> None:
        """List these slides, and classify those that have no verdict yet. `origin` is what gave them."""
        self.current.is_one_of_many = True
        self.stop()
        self._settings, self._fallback = settings, Settings()
        self.rows = {path.absolute(): Row(path.absolute()) for path in paths}
        self.origin = origin or Origin(tuple(self.rows))
        self.grouping = Grouping(self.rows, self.current.result_finder.store)
        self.tally, self._unsaved = Tally(), set()
        self.tally.queued.update(self.rows.values())
        self._to_look_up = OrderedDict.fromkeys(self.rows.values())
        self.listed.emit()
        self._look_up()

    def clear(self) -> None:
        self.show([], self.current.settings)

    def regroup(self, change: Callable[[Grouping], object]) -> None:
        """Change the grouping, or say why that cannot be done."""
        try:
            change(self.grouping)
        except HcrfError as error:
            self.current.complain(str(error))
            return
        self.current.say("")
        self.regrouped.emit()

    def classify_all(self, settings: Settings, fallback: Settings | None = None) -> None:
        """Bring every slide up to these settings. `fallback` has the pixel size of slides that have none."""
        self.stop()
        self._settings, self._fallback = settings, fallback or Settings()
        for row in self.rows.values():
            if row.is_looked_up:
                self._queue(row)
            else:  # Its own pixel size must be known first.
                row.due, row.failure = "always", ""
                self._to_look_up[row] = None
            self._changed(row)
        self._look_up()

    def stop(self) -> None:
        self.current.classifier.stop_later_jobs()
        for row in list(self.tally.queued):
            row.job = row.due = None
            self._changed(row)

    def open(self, path: Path) -> None:
        review = self.current.review
        self._opening.forget()
        if review is None or review.slide.path != path:
            self._opening.ask(partial(open_slide, path))

    def _changed(self, row: Row) -> None:
        self.tally.count(row)
        self.row_changed.emit(row)

    def _queue(self, row: Row) -> None:
        status, settings = row.status, replace(self._settings, out=self.current.result_finder.store)
        settings = settings_in_list(status.result, status.spacing_um, settings)
        if settings.given_mpp is None and status.spacing_um is None:
            if self._fallback.given_mpp is None:
                return
            settings = replace(settings, mpp=self._fallback.mpp, magnification=self._fallback.magnification)
        row.failure, row.job = "", Job(row.path, settings)
        self.current.classifier.run_later([row.job])

    def _look_up(self, first: Row | None = None) -> None:
        """Go on reading the rows' statuses in the background, with one row before the others."""
        if first is not None:
            self._to_look_up[first] = None
            self._to_look_up.move_to_end(first, last=False)
        if self._to_look_up and not self._looking.busy:
            rows = [
                self._to_look_up.popitem(last=False)[0] for _ in range(min(len(self._to_look_up), _BATCH))
            ]
            self._asked = rows, self._reader
            self._looking.ask(partial(_statuses, list(map(self._look_for, rows))))

    def _look_for(self, row: Row) -> Callable[[], SlideStatus]:
        if row.status.result is None:
            return partial(self.current.result_finder.status, row.path, self._reader)
        return partial(status_of, row.status.result.path, self._reader, check_tiles=not row.is_looked_up)

    def _on_looked_up(self, statuses: list[SlideStatus | str]) -> None:
        rows, reader = self._asked
        if reader == self._reader and self.rows.get(rows[0].path) is rows[0]:
            for row, status in zip(rows, statuses, strict=False):
                self._take(row, status)
            for row in reversed(rows[len(statuses) :]):  # There was no time for these.
                self._to_look_up[row] = None
                self._to_look_up.move_to_end(row, last=False)
            if (shown := self.shown) is not None and shown in self._to_look_up:
                self._to_look_up.move_to_end(shown, last=False)
        self._look_up()

    def _take(self, row: Row, status: SlideStatus | str) -> None:
        """Take in a row's status, or why it has none, and classify it if that is due."""
        due, row.due = row.due, None
        if isinstance(status, str):
            row.failure = status
        else:
            row.status, row.is_looked_up = status, True
            is_needed = status.summary is None or status.has_lost_tiles
            if row.job is None and (due == "always" or (due and is_needed)):
                self._queue(row)
        self._changed(row)

    def _row_of(self, job: Job) -> Row | None:
        row = self.rows.get(job.slide) if isinstance(job.slide, Path) else None
        return row if row is not None and row.job is job else None

    def _on_progress(self, job: Job, progress: Progress) -> None:
        if (row := self._row_of(job)) is not None:
            row.status = replace(row.status, summary=progress.summary, model="")
            self._changed(row)
        elif (
            isinstance(job.slide, Slide)
            and job.slide.path in self.rows
            and progress.summary
            and not job.region
        ):
            # The user has classified it meanwhile, and their choice of model stands.
            row = self.rows[job.slide.path]
            if row.job is not None and row.job in self.current.classifier.waiting:
                self.current.classifier.waiting.remove(row.job)
            row.job, row.due, row.failure = None, None, ""
            self._look_up(row)

    def _on_ended(self, job: Job, failure: str) -> None:
        if (row := self._row_of(job)) is not None:
            row.job, row.failure = None, failure
            self._changed(row)
            self._look_up(row)

    def _follow_reader(self) -> None:
        """Forget the last reader's verdicts at once, and look up the new reader's."""
        if self._reader == self.current.reader:
            return
        self._reader = self.current.reader
        for row in self.rows.values():
            row.status = replace(row.status, own_verdict=None, has_marks=False)
        self.tally.read.clear()
        self._to_look_up = OrderedDict.fromkeys(self.rows.values())
        self.regrouped.emit()
        self._look_up()

    def _follow_blind(self) -> None:
        if self._blind != self.current.blind:
            self._blind = self.current.blind
            self.regrouped.emit()

    def _on_slide_changed(self) -> None:
        """Look up the slide on show, and those that were left while their work was still being saved."""
        review, row = self.current.review, self.shown
        if review is not None and row is not None:
            row.status = replace(row.status, result=review.result)
            self._unsaved.add(row)
        for each in self._unsaved:
            self._look_up(each)
        if not self.current.saving.under_way:
            self._unsaved &= {row}


def _statuses(looks: list[Callable[[], SlideStatus]]) -> list[SlideStatus | str]:
    """Those of the first slides, or why they have none: as many as there is time for, and at least one."""
    found: list[SlideStatus | str] = []
    end = time.monotonic() + _BATCH_S
    for look in looks:
        try:
            found.append(look())
        except Exception as error:  # One slide must not hold up the rest.
            found.append(str(error) if isinstance(error, HcrfError) else f"Something failed: {error!r}.")
        if time.monotonic() > end:
            break
    return found
