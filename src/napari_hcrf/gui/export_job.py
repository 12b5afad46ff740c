"""One export or import at a time, in the background. It outlives the dock."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest, emitter
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.progress import OnProgress


class ExportJob(QObject):
    changed = Signal()
    progressed = Signal(int)
    """In hundredths."""

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self.running = False
        self._current = current
        self._then: Callable[[Any], object] = current.say
        self._cancelled = cancelled = threading.Event()
        self._thread = Latest(self)
        self._thread.done.connect(self._on_done)
        self._thread.failed.connect(self._on_failed)
        # Python waits for its threads, so a closed window must end the work.
        self.destroyed.connect(lambda: cancelled.set())

    def start(self, work: Callable[[OnProgress], Any], then: Callable[[Any], object] | None = None) -> None:
        """Save every stroke, run `work`, and hand its outcome to `then` or say it."""
        if self.running:
            return
        try:
            self._current.flush()
        except HcrfError as error:
            self._current.complain(str(error))
            return
        self.running, self._then = True, then or self._current.say
        self._cancelled.clear()
        self._current.say("")
        self.progressed.emit(0)
        self.changed.emit()
        self._thread.ask(lambda: self._run(work))

    def cancel(self) -> None:
        self._cancelled.set()

    def _run(self, work: Callable[[OnProgress], Any]) -> Any:
        show, shown = emitter(self, "progressed"), 0

        def progress(share: float) -> None:
            nonlocal shown
            # At 1 the file is already in its place.
            if self._cancelled.is_set() and share < 1:
                raise CancelledError
            if int(share * 100) != shown:
                show(shown := int(share * 100))

        try:
            return work(progress)
        except CancelledError:
            return None

    def _on_done(self, outcome: Any) -> None:
        self._end()
        if outcome is None:
            self._current.say("Cancelled. Nothing was written.")
        else:
            self._then(outcome)

    def _on_failed(self, reason: str) -> None:
        self._end()
        self._current.complain(reason)

    def _end(self) -> None:
        self.running = False
        self._current.reload()
        self.changed.emit()
