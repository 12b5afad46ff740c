"""Teach the model from the corrections."""

from collections.abc import Callable

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.adapting import Adaptation, Adapted, can_adapt
from napari_hcrf.gui.panels.parts import button, column, keyless, label, progress_bar, row, tooltip
from napari_hcrf.gui.session import Desk
from napari_hcrf.settings import Settings

EVERY_SLIDE, THIS_SLIDE = "From all corrected slides", "From this slide"


class AdaptPanel(QWidget):
    adapted = Signal(str)
    """The model to use, now that there is a new one."""

    def __init__(self, desk: Desk, settings: Callable[[], Settings]) -> None:
        super().__init__()
        self._desk, self._settings = desk, settings
        self.source = keyless(QComboBox())
        self.source.addItems([EVERY_SLIDE, THIS_SLIDE])
        self.start = button(
            "Adapt", self._start, "Makes a new model from your marks. The present one is kept."
        )
        self.bar = progress_bar()
        self.cancel = button("Cancel", self._cancel)
        self.report = label()
        column(self, row(self.source, self.start), row(self.bar, self.cancel), self.report)
        desk.adapt_progress.connect(self._on_progress)
        desk.adapting.done.connect(self._on_done)
        desk.adapting.failed.connect(self._end)
        if not can_adapt():
            self.start.setToolTip(tooltip("Install napari-hcrf-training to adapt a model."))
        self._show(running=desk.adapting.busy)

    def _start(self) -> None:
        workspace, case = self._desk.workspace, self._desk.workspace.case
        try:
            workspace.flush()
        except HcrfError as error:
            self._end(str(error))
            return
        results = workspace.reviewed_results()
        if self.source.currentText() == THIS_SLIDE:
            results = [path for path in results if case and path == case.result.path]
        self._desk.adapt(Adaptation(self._settings().model, results, case.slide if case else None))
        self.bar.setValue(0)
        self.report.setText("Learning in the background. You can go on working.")
        self._show(running=True)

    def _cancel(self) -> None:
        self._desk.stop_adapting()
        self._end("Cancelled.")

    def _on_progress(self, share: float) -> None:
        self.bar.setValue(round(share * 100))

    def _on_done(self, adapted: Adapted) -> None:
        self._end(adapted.in_words())
        self.adapted.emit(self._settings().model if adapted.is_worse else adapted.model)
        self._desk.workspace.say("Adapting is done. See More → Teach the model.")

    def _end(self, report: str) -> None:
        self.report.setText(report)
        self._show(running=False)

    def _show(self, running: bool) -> None:
        self.start.setEnabled(can_adapt() and not running)
        self.bar.setVisible(running)
        self.cancel.setVisible(running)
