"""What `hcrf review` alone offers over the empty canvas: to go on where the reader stopped."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QFrame, QWidget

from napari_hcrf.gui.panels.parts import button, column, label, row, tooltip
from napari_hcrf.review.last_review import LastReview

_WIDTH_PX = 420


class Welcome(QFrame):
    def __init__(
        self,
        canvas: QWidget,
        last: LastReview,
        go_on: Callable[[], None],
        choose_folder: Callable[[], None],
        try_sample: Callable[[], None],
    ) -> None:
        super().__init__(canvas)
        heading, first, more = label("Go on where you stopped"), Path(last.paths[0]), len(last.paths) - 1
        heading.setStyleSheet("font-weight: bold")
        lines = [f"{first.name} and {more:,} more" if more else first.name, f"Model: {Path(last.model).name}"]
        if last.slide and Path(last.slide) != first:
            lines.insert(1, f"Slide: {Path(last.slide).name}")
        self.words = label("\n".join(lines))
        self.words.setToolTip(tooltip(str(first)))
        self.continue_button = button("Continue", go_on)
        self.continue_button.setStyleSheet("font-weight: bold; color: white; background: #1565c0")
        self.sample_button = button("Try the sample", try_sample)
        choices = row(self.continue_button, button("Open folder…", choose_folder), self.sample_button)
        self._layout = column(self, heading, self.words, choices)
        self._layout.setSpacing(12)
        self._layout.insertStretch(0, 1)
        self._layout.addStretch(1)
        self.setAutoFillBackground(True)
        canvas.installEventFilter(self)
        self.show()
        self._centre(canvas)

    def eventFilter(self, canvas: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._centre(canvas)
        return False

    def _centre(self, canvas: QWidget) -> None:
        """Cover napari's own welcome, with the words in the middle."""
        margin = max((canvas.width() - _WIDTH_PX) // 2, 0)
        self._layout.setContentsMargins(margin, 0, margin, 0)
        self.setGeometry(canvas.rect())
