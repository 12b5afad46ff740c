"""A list of slides that classify in the background."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_hcrf.engine.progress import Progress
from napari_hcrf.engine.worker.client import Job
from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.review.results import SlideStatus, settings_for, status_of
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide


@dataclass(eq=False)
class Row:
    path: Path
    status: SlideStatus = field(default_factory=SlideStatus)
    failure: str = ""
    job: Job | None = None
    """While it waits or runs."""


class Worklist(QObject):
    listed = Signal()
    row_changed = Signal(object)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self.current = current
        self.rows: dict[Path, Row] = {}
        self._settings = current.settings
        self._stopped = False
        self._to_look_up: deque[tuple[Row, bool]] = deque()
        self._looking, self._opening = Latest(self), Latest(self)
        self._looking.done.connect(self._on_looked_up)
        self._looking.failed.connect(self._on_look_failed)
        self._opening.done.connect(current.slides.open)
        self._opening.failed.connect(current.complain)
        current.classifier.progressed.connect(self._on_progress)
        current.classifier.ended.connect(self._on_ended)
        for signal in (current.changed, current.marks_changed, current.saving.changed):
            signal.connect(self._on_slide_changed)

    @property
    def busy(self) -> bool:
        return self._looking.busy or self._opening.busy or any(row.job for row in self.rows.values())

    def show(self, paths: Iterable[Path], settings: Settings) -> None:
        """List these slides, and classify those that have no verdict yet."""
        self.stop()
        self._settings, self._stopped = settings, False
        self.rows = {path.absolute(): Row(path.absolute()) for path in paths}
        self._to_look_up = deque((row, True) for row in self.rows.values())
        self.listed.emit()
        self._look_up()

    def classify_all(self, settings: Settings, fallback: Settings | None = None) -> None:
        """Bring every slide up to these settings. `fallback` has the pixel size of slides that have none."""
        self.stop()
        self._settings, self._stopped = settings, False
        for row in self.rows.values():
            self._queue(row, fallback)

    def stop(self) -> None:
        self._stopped = True
        self.current.classifier.stop_later_jobs()
        for row in self.rows.values():
            if row.job is not None:
                row.job = None
                self.row_changed.emit(row)

    def open(self, path: Path) -> None:
        review = self.current.review
        self._opening.forget()
        if review is None or review.slide.path != path:
            self._opening.ask(partial(open_slide, path))

    def _queue(self, row: Row, fallback: Settings | None = None) -> None:
        settings = settings_for(
            row.status.result, replace(self._settings, out=self.current.result_finder.store)
        )
        if settings.given_mpp is None and row.status.needs_scale:
            if fallback is None or fallback.given_mpp is None:
                return
            settings = replace(settings, mpp=fallback.mpp, magnification=fallback.magnification)
        row.failure, row.job = "", Job(row.path, settings)
        self.current.classifier.run_later([row.job])
        self.row_changed.emit(row)

    def _look_up(self, row: Row | None = None) -> None:
        if row is not None and (row, False) not in self._to_look_up:
            self._to_look_up.appendleft((row, False))
        if self._to_look_up and not self._looking.busy:
            row, is_new = self._to_look_up.popleft()
            known = row.status.result
            look = (
                partial(status_of, known.path, self.current.reader)
                if known
                else partial(self.current.result_finder.status, row.path, self.current.reader)
            )
            self._looking.ask(partial(_attempt, row, is_new, look))

    def _on_looked_up(self, found: tuple[Row, bool, SlideStatus | str]) -> None:
        row, is_new, status = found
        if self.rows.get(row.path) is row:
            if isinstance(status, str):
                row.failure = status
            else:
                row.status = status
                if is_new and not self._stopped and status.summary is None and row.job is None:
                    self._queue(row)
            self.row_changed.emit(row)
        self._look_up()

    def _on_look_failed(self, failure: str) -> None:
        self.current.complain(failure)
        self._look_up()

    def _row_of(self, job: Job) -> Row | None:
        row = self.rows.get(job.slide) if isinstance(job.slide, Path) else None
        return row if row is not None and row.job is job else None

    def _on_progress(self, job: Job, progress: Progress) -> None:
        if (row := self._row_of(job)) is not None:
            row.status = replace(row.status, summary=progress.summary)
            self.row_changed.emit(row)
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
            row.job, row.failure = None, ""
            self._look_up(row)

    def _on_ended(self, job: Job, failure: str) -> None:
        if (row := self._row_of(job)) is not None:
            row.job, row.failure = None, failure
            self.row_changed.emit(row)
            self._look_up(row)

    def _on_slide_changed(self) -> None:
        review = self.current.review
        row = self.rows.get(review.slide.path) if review and review.slide.path else None
        if review is not None and row is not None:
            row.status = replace(row.status, result=review.result)
            self._look_up(row)


def _attempt(row: Row, is_new: bool, look: Callable[[], SlideStatus]) -> tuple[Row, bool, SlideStatus | str]:
    try:
        return row, is_new, look()
    except HcrfError as error:
        return row, is_new, str(error)
