"""The queue of slides to classify. A click goes before the worklist, whose slide then resumes."""

import time
from collections import deque
from collections.abc import Iterable

from qtpy.QtCore import QObject, Signal

from napari_hcrf.engine.progress import Progress
from napari_hcrf.engine.worker.client import Inference, Job
from napari_hcrf.gui.background import QUEUED, emitter


class Classifier(QObject):
    progressed = Signal(object, object)
    """A job and its Progress; also for the last tiles of a job that was stopped."""
    ended = Signal(object, str)
    """A job that is over, and why it failed if it did."""
    changed = Signal()
    answered = Signal(object, object)
    """A request for an outline, and its Answer. It is emitted from another thread."""
    _progress = Signal(object, object)
    _end = Signal(object, str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.inference = Inference(
            emitter(self, "_progress"), emitter(self, "_end"), emitter(self, "answered")
        )
        self.job: Job | None = None
        self.progress: Progress | None = None
        self.waiting: deque[Job] = deque()
        self.is_urgent = False
        """Whether the job came from a click."""
        self._first_tile: tuple[float, int] | None = None
        self._seconds_per_tile = 0.0
        self._progress.connect(self._on_progress, QUEUED)
        self._end.connect(self._on_end, QUEUED)

    @property
    def seconds_left(self) -> float | None:
        if self.progress is None or not self._seconds_per_tile:
            return None
        return (self.progress.total - self.progress.done) * self._seconds_per_tile

    def run_now(self, job: Job) -> None:
        if self.job is not None and not self.is_urgent:
            self.waiting.appendleft(self.job)
        self._start(job, urgent=True)

    def run_later(self, jobs: Iterable[Job]) -> None:
        self.waiting.extend(jobs)
        if self.job is None:
            self._next()

    def stop(self) -> None:
        """Give up the present job. Its finished tiles are kept."""
        self.inference.cancel()
        if self.job is not None:
            self._on_end(self.job, "")

    def stop_later_jobs(self) -> None:
        self.waiting.clear()
        if not self.is_urgent:
            self.stop()
        self.changed.emit()

    def close(self) -> None:
        self.waiting.clear()
        self.job = self.progress = None
        self.inference.close()

    def _next(self) -> None:
        self._start(self.waiting.popleft() if self.waiting else None, urgent=False)

    def _start(self, job: Job | None, urgent: bool) -> None:
        self.job, self.is_urgent, self.progress = job, urgent, None
        self._first_tile, self._seconds_per_tile = None, 0.0
        if job is not None:
            self.inference.run(job)
        self.changed.emit()

    def _on_progress(self, job: Job, progress: Progress) -> None:
        if job is self.job:
            self.progress = progress
            started, done_then = self._first_tile = self._first_tile or (time.monotonic(), progress.done)
            if progress.done > done_then + 1:
                self._seconds_per_tile = (time.monotonic() - started) / (progress.done - done_then)
        self.progressed.emit(job, progress)
        self.changed.emit()

    def _on_end(self, job: Job, failure: str) -> None:
        if job is self.job:
            self._next()
            self.ended.emit(job, failure)
