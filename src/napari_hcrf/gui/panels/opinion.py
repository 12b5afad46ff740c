"""My verdict: the reader's own, with the Laurén type, a note and their figures."""

from typing import get_args

from qtpy.QtWidgets import QComboBox, QPlainTextEdit, QPushButton, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.panels.parts import (
    VERDICT_COLOURS,
    area_in_words,
    button,
    column,
    keyless,
    label,
    row,
    tooltip,
)
from napari_hcrf.gui.panels.reader_box import ReaderBox
from napari_hcrf.gui.session import Session
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store.opinion import OWN_WORDS, Lauren, Opinion, verdict_history

_LAUREN = None, *get_args(Lauren)


class OpinionPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._current, self._navigator = session.current, session.navigator
        self.heading, self.reader = label("My verdict"), ReaderBox(session.current)
        self.heading.setStyleSheet("font-weight: bold")
        self.choices = {verdict: self._choice(verdict) for verdict in VERDICT_COLOURS}
        self.lauren = keyless(QComboBox())
        self.lauren.addItems([name.capitalize() if name else "Laurén type" for name in _LAUREN])
        self.lauren.setToolTip(tooltip("The Laurén type of a carcinoma."))
        self.lauren.activated.connect(self._on_lauren)
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Note")
        self.note.setTabChangesFocus(True)
        self.note.setStyleSheet("QPlainTextEdit {border: 1px solid gray}")
        self.note.setFixedHeight(self.fontMetrics().lineSpacing() + 14)
        self.note.textChanged.connect(self._on_typed)
        self.figures = label()
        self.figures.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 4)
        top = row(self.heading, self.reader)
        top.setStretch(0, 1)
        column(self, top, row(*self.choices.values()), row(self.lauren, self.note), self.figures)
        session.current.changed.connect(self._show)
        session.navigator.measured.connect(self._show_figures)
        self._show()

    def _choice(self, verdict: Verdict) -> QPushButton:
        made = button(OWN_WORDS[verdict], lambda: self._on_chosen(verdict), "Click again to take it back.")
        made.setCheckable(True)
        chosen = f"background: {VERDICT_COLOURS[verdict]}; color: white"
        made.setStyleSheet(
            f"QPushButton {{padding: 5px 1px; font-size: 12px}} QPushButton:checked {{{chosen}}}"
        )
        return made

    def _on_chosen(self, verdict: Verdict) -> None:
        self._current.change_opinion(verdict=verdict if self.choices[verdict].isChecked() else None)
        measures = self._navigator.measures
        has_tumour = measures and measures.reader.tumour_area_mm2 > measures.unreviewed_tumour_area_mm2 + 1e-9
        is_at_odds = has_tumour and self.choices["normal"].isChecked()
        self._current.say("Your verdict is No carcinoma, but you have tumour marked." if is_at_odds else "")

    def _on_lauren(self, place: int) -> None:
        self._current.change_opinion(lauren=_LAUREN[place])

    def _on_typed(self) -> None:
        self._current.change_opinion(note=self.note.toPlainText())

    def _show(self) -> None:
        review = self._current.review
        opinion = review.opinion if review else Opinion()
        for control in (*self.choices.values(), self.note):
            control.setEnabled(review is not None)
        for verdict, choice in self.choices.items():
            choice.setChecked(verdict == opinion.verdict)
        self.lauren.setEnabled(opinion.verdict == "abnormal")
        self.lauren.setCurrentIndex(_LAUREN.index(opinion.lauren_type))
        if self.note.toPlainText() != opinion.note:
            self.note.blockSignals(True)
            self.note.setPlainText(opinion.note)
            self.note.blockSignals(False)
        self.heading.setToolTip(tooltip(self._history()))
        self.note.setToolTip(tooltip(opinion.note))
        self._show_figures()

    def _history(self) -> str:
        review = self._current.review
        try:
            history = verdict_history(review.result.path, review.reader) if review else []
        except HcrfError:  # It has been said already.
            history = []
        return "\n".join(
            OWN_WORDS[verdict] + (f", {time.astimezone():%d %b %Y %H:%M}" if time else "")
            for verdict, time in reversed(history)
        )

    def _show_figures(self) -> None:
        measures, words = self._navigator.measures, ""
        if measures is not None and measures.is_readers:
            words = f"With my changes: {measures.reader.in_words()}."
            for name, area in (
                ("Dysplasia", measures.dysplasia_area_mm2),
                ("Unsure", measures.unsure_area_mm2),
            ):
                words += f" {name} {area_in_words(area)}." if area else ""
        self.figures.setText(words)
        self.figures.setToolTip(tooltip(words))
