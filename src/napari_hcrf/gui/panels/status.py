"""The progress of a run, and the dock's last lines: what was said, and whether all is saved."""

import math

from qtpy.QtWidgets import QLabel, QWidget

from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import ALARM, button, column, label, progress_bar, row
from napari_hcrf.hcrf.summary import RESEARCH_USE

_SMALL = "font-size: 11px"


def time_in_words(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"


class RunProgress(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.bar, self.words = progress_bar(), QLabel()
        self.cancel = button("Cancel", self._cancel, "What is finished is kept.")
        column(self, row(self.bar, self.words, self.cancel))
        current.classifier.changed.connect(self._show)
        current.changed.connect(self._show)
        self._show()

    def _cancel(self) -> None:
        self._current.classifier.stop()

    def _show(self) -> None:
        progress, left = self._current.classifier.progress, self._current.classifier.seconds_left
        self.setVisible(self._current.running)
        self.bar.setRange(0, max(progress.total, 1) if progress else 1)
        self.bar.setValue(progress.done if progress else 0)
        if progress is None:
            self.words.setText("Starting…")
        else:
            self.words.setText(
                f"{progress.done / max(progress.total, 1):.0%}"
                + (f" · {time_in_words(left)} left" if left else "")
            )


class StatusLines(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.message, self.saved = label(), QLabel()
        notice = label(RESEARCH_USE)
        for small in (notice, self.saved):
            small.setStyleSheet(_SMALL)
        last = row(notice, self.saved)
        last.setStretch(0, 1)
        column(self, self.message, last)
        current.said.connect(self._on_said)
        current.saving.changed.connect(self._show_saved)
        current.changed.connect(self._show_saved)
        self._on_said(*current.message)
        self._show_saved()

    def _on_said(self, text: str, is_failure: bool) -> None:
        self.message.setText(text)
        self.message.setStyleSheet(ALARM if is_failure else "font-weight: bold")
        self.message.setVisible(bool(text))

    def _show_saved(self) -> None:
        saving = self._current.saving
        style = ALARM if saving.failure else _SMALL
        if style != self.saved.styleSheet():
            self.saved.setStyleSheet(style)
        if saving.failure:
            self.saved.setText("NOT SAVED. Trying again…")
        else:
            self.saved.setText("Saving…" if saving.under_way else "✓ Saved" if self._current.review else "")
