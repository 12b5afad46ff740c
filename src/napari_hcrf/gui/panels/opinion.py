"""The My verdict tab: the pathologist's own verdict and note."""

from collections.abc import Callable

from qtpy.QtWidgets import QButtonGroup, QGridLayout, QPlainTextEdit, QRadioButton, QWidget

from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import button, column, keyless, label, row
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store.opinion import Opinion

OWN_WORDS: dict[Verdict | None, str] = {
    "abnormal": "Carcinoma",
    "normal": "No carcinoma",
    "review": "Uncertain",
    "not-assessable": "Not assessable",
    None: "Not decided",
}


class OpinionPanel(QWidget):
    def __init__(self, current: CurrentSlide, open_next: Callable[[], object]) -> None:
        super().__init__()
        self._current = current
        self.choices = {verdict: keyless(QRadioButton(words)) for verdict, words in OWN_WORDS.items()}
        group, grid = QButtonGroup(self), QGridLayout()
        for place, choice in enumerate(self.choices.values()):
            group.addButton(choice, place)
            grid.addWidget(choice, *divmod(place, 2))
        group.idClicked.connect(self._on_chosen)
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Note")
        self.note.setStyleSheet("QPlainTextEdit {border: 1px solid gray}")
        self.note.setMinimumHeight(40)
        self.note.textChanged.connect(self._on_typed)
        self.signature = label()
        self.next = button(
            "Next slide", open_next, "Open the next slide in the list that lacks your verdict."
        )
        column(
            self,
            label("Kept beside the model's verdict, never over it."),
            grid,
            self.note,
            row(self.signature, self.next),
            margin=4,
        )
        current.changed.connect(self._show)
        self._show()

    def _on_chosen(self, place: int) -> None:
        self._current.change_opinion(verdict=list(OWN_WORDS)[place])

    def _on_typed(self) -> None:
        self._current.change_opinion(note=self.note.toPlainText())

    def _show(self) -> None:
        review = self._current.review
        opinion = review.opinion if review else Opinion()
        self.setEnabled(review is not None)
        self.choices[opinion.verdict].setChecked(True)
        if self.note.toPlainText() != opinion.note:
            self.note.blockSignals(True)
            self.note.setPlainText(opinion.note)
            self.note.blockSignals(False)
        self.signature.setText(
            f"{opinion.author}, {opinion.time.astimezone():%d %b %Y %H:%M}" if opinion.time else ""
        )
