"""Teach the model from the corrections."""

from collections.abc import Callable

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.adapting import Adaptation, Adapted, can_adapt
from napari_hcrf.gui.panels.parts import button, column, keyless, label, progress_bar, row, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.settings import Settings

EVERY_SLIDE, THIS_SLIDE = "From all corrected slides", "From this slide"


class AdaptPanel(QWidget):
    adapted = Signal(str)
    """The model to use, now that there is a new one."""

    def __init__(self, session: Session, settings: Callable[[], Settings]) -> None:
        super().__init__()
        self._session, self._settings = session, settings
        self.source = keyless(QComboBox())
        self.source.addItems([EVERY_SLIDE, THIS_SLIDE])
        self.start = button(
            "Adapt", self._start, "Makes a new model from your marks. The present one is kept."
        )
        self.bar = progress_bar()
        self.cancel = button("Cancel", self._cancel)
        self.report = label()
        column(self, row(self.source, self.start), row(self.bar, self.cancel), self.report)
        session.adapt_progress.connect(self._on_progress)
        session.adapting.done.connect(self._on_done)
        session.adapting.failed.connect(self._end)
        if not can_adapt():
            self.start.setToolTip(tooltip("Install napari-hcrf-training to adapt a model."))
        self._show(running=session.adapting.busy)

    def _start(self) -> None:
        current, review = self._session.current, self._session.current.review
        try:
            current.flush()
        except HcrfError as error:
            self._end(str(error))
            return
        results = current.reviewed_results()
        if self.source.currentText() == THIS_SLIDE:
            results = [path for path in results if review and path == review.result.path]
        self._session.adapt(
            Adaptation(self._settings().model, results, review.slide if review else None, current.reader)
        )
        self.bar.setValue(0)
        self.report.setText("Learning in the background. You can go on working.")
        self._show(running=True)

    def _cancel(self) -> None:
        self._session.stop_adapting()
        self._end("Cancelled.")

    def _on_progress(self, share: float) -> None:
        self.bar.setValue(round(share * 100))

    def _on_done(self, adapted: Adapted) -> None:
        self._end(adapted.in_words())
        self.adapted.emit(self._settings().model if adapted.is_worse else adapted.model)
        self._session.current.say("Adapting is done. See More → Teach the model.")

    def _end(self, report: str) -> None:
        self.report.setText(report)
        self._show(running=False)

    def _show(self, running: bool) -> None:
        self.start.setEnabled(can_adapt() and not running)
        self.bar.setVisible(running)
        self.cancel.setVisible(running)
