"""The bar that shows over the slide while the Scribble tool is in hand."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QComboBox, QFrame, QWidget

from napari_hcrf.engine.scribbles.request import Answer, Preparing
from napari_hcrf.gui.panels.parts import area_in_words, button, column, keyless, label, row, tooltip
from napari_hcrf.gui.scribbling import Scribbling
from napari_hcrf.review.scribbles import Proposal, Scope

_SCOPES = {Scope.VIEW: "In view", Scope.FRAGMENT: "Fragment", Scope.SLIDE: "Whole slide"}
_SCOPE_HINT = """How far the proposal reaches.
In view: all that was on screen as you drew each stroke.
Fragment: each fragment that has a stroke."""
_START = "Draw a stroke on tumour or on benign tissue. X swaps the two, and Backspace takes a stroke back."
_WIDTHS_PX, _MARGIN_PX, _MAP_PX = (400, 720), 6, 215


def in_words(answer: Answer | None) -> str:
    if isinstance(answer, Proposal):
        tumour, benign = area_in_words(answer.tumour_mm2), area_in_words(answer.benign_mm2)
        words = f"Proposed: {tumour} of tumour and {benign} benign."
        if answer.dismissed_mm2:
            words += f" It overrules {area_in_words(answer.dismissed_mm2)} of the model's tumour."
        return words
    if isinstance(answer, Preparing):
        is_reading = answer.done < answer.total
        return (
            f"Looking at the tissue: part {answer.done + 1} of {answer.total}…" if is_reading else "Learning…"
        )
    return answer or _START


class ScribbleBar(QFrame):
    """It lies on the canvas, so that the slide does not move as it comes and goes."""

    def __init__(self, scribbling: Scribbling, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._scribbling, self._canvas, self._is_wanted = scribbling, canvas, False
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.scope = keyless(QComboBox())
        self.scope.addItems(list(_SCOPES.values()))
        self.scope.setToolTip(tooltip(_SCOPE_HINT))
        self.scope.activated.connect(lambda place: scribbling.set_scope(list(_SCOPES)[place]))
        self.accept = button("Accept", scribbling.accept, "Make all that is hatched your own marks (Enter).")
        self.clear = button("Clear", scribbling.clear, "Drop the strokes and the proposal (Escape).")
        self.hint = label()
        self.hint.setMinimumHeight(2 * self.hint.fontMetrics().lineSpacing() + 4)
        controls = row(self.scope, self.accept, self.clear, self.hint)
        controls.setStretch(3, 1)
        column(self, controls, margin=4)
        canvas.installEventFilter(self)
        scribbling.changed.connect(self._show)
        self._show()

    def show_if_wanted(self, wanted: bool) -> None:
        self._is_wanted = wanted
        self._show()

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _show(self) -> None:
        scribbling = self._scribbling
        self.scope.setCurrentText(_SCOPES[scribbling.scope])
        self.accept.setEnabled(isinstance(scribbling.answer, Proposal))
        self.clear.setEnabled(scribbling.gesture is not None and scribbling.gesture.has_steps)
        self.hint.setText(in_words(scribbling.answer))
        self.setVisible(self._is_wanted and scribbling.gesture is not None)
        self._place()

    def _place(self) -> None:
        """In the top corner, clear of the map."""
        width = int(np.clip(self._canvas.width() - 2 * _MARGIN_PX - _MAP_PX, *_WIDTHS_PX))
        self.setGeometry(_MARGIN_PX, _MARGIN_PX, width, self.heightForWidth(width))
