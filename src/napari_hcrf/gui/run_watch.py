"""Shows a run on the current slide while it is under way, and tells it which part is in view."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_hcrf.engine.progress import Progress
from napari_hcrf.engine.worker.client import Job
from napari_hcrf.gui.background import delay
from napari_hcrf.slides.slide import Slide

if TYPE_CHECKING:
    from napari_hcrf.gui.current import CurrentSlide


class RunWatch(QObject):
    tile_written = Signal()

    def __init__(self, current: "CurrentSlide") -> None:
        super().__init__(current)
        self._current, self._classifier = current, current.classifier
        self._redraw_soon = delay(self, 200, current.overlays.redraw)
        self._tell_view_soon = delay(self, 100, self.tell_view)
        self._classifier.progressed.connect(self._on_progress)
        self._classifier.ended.connect(self._on_ended)
        current.view_moved.connect(self._on_view_moved)

    @property
    def busy(self) -> bool:
        return self._redraw_soon.isActive()

    def tell_view(self) -> None:
        view = self._current.view_box()
        self._classifier.inference.in_view(view if self._current.running and view.area else None)

    def _on_view_moved(self) -> None:
        if self._classifier.job is not None and not self._tell_view_soon.isActive():
            self._tell_view_soon.start()

    def _on_progress(self, job: Job, progress: Progress) -> None:
        review = self._current.review
        if review is None or progress.result != review.result.path:
            return
        if job is self._classifier.job:
            review.watched = progress.run.name
        if progress.tile is None or review.predictions is None or review.predictions.run.path != progress.run:
            self._current.reload(afresh=progress.summary is None)
            return
        review.predictions.tile_written(progress.tile)
        if not self._redraw_soon.isActive():
            self._redraw_soon.start()
        self.tile_written.emit()

    def _on_ended(self, job: Job, failure: str) -> None:
        """Go back to the slide's current run, unless the one that was watched has just judged a region."""
        if (review := self._current.review) is None:
            return
        was_clicked = isinstance(job.slide, Slide) and job.slide.fingerprint == review.slide.fingerprint
        if not (was_clicked or job.slide == review.slide.path):
            return
        if not (job.region and review.run and review.run.summary(job.region)):
            review.watched = None
        self._current.reload(afresh=bool(failure))
        if failure and was_clicked:
            self._current.complain(failure)
