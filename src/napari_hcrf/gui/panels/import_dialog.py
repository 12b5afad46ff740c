"""Shows which of a file's classes will be taken as what, and asks about those in doubt."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_hcrf.exchange.importing import Import
from napari_hcrf.exchange.importing.classes import CHOICES, Marks, unanswered
from napari_hcrf.gui.panels.parts import column, label, tooltip
from napari_hcrf.store.stamps import Mark

_COLUMNS = list(CHOICES.values())
_ON, _OFF = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class ImportDialog(QDialog):
    def __init__(self, pending: Import, take: Callable[[Marks], object], parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import as corrections")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.marks = dict(pending.defaults)
        self.ticks: dict[tuple[str, Mark], QTableWidgetItem] = {}
        self._names = sorted(self.marks, key=lambda name: self.marks[name] is not None)
        table = QTableWidget(len(self._names), len(_COLUMNS))
        table.setHorizontalHeaderLabels([word.capitalize() for word in CHOICES])
        if header := table.horizontalHeader():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for row, name in enumerate(self._names):
            heading = QTableWidgetItem(name if len(name) <= 40 else f"{name[:39]}…")
            heading.setToolTip(tooltip(name))
            table.setVerticalHeaderItem(row, heading)
            for place, mark in enumerate(_COLUMNS):
                tick = self.ticks[name, mark] = QTableWidgetItem()
                tick.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsUserCheckable)
                tick.setCheckState(_ON if mark == self.marks[name] else _OFF)
                table.setItem(row, place, tick)
        self.take, self.skip_rest = QPushButton("Import"), QPushButton("Skip the rest")
        self.question = label()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.take, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.addButton(self.skip_rest, QDialogButtonBox.ButtonRole.ActionRole)
        words = (
            f"What does each class of {pending.path.name} mean? A model's predictions stay unreviewed, "
            f"and Undo takes the whole import back. {pending.remark}"
        )
        column(self, label(words.strip()), table, self.question, buttons, margin=10)
        self.resize(660, 360)
        table.itemChanged.connect(self._on_ticked)
        self.skip_rest.clicked.connect(self._skip_rest)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: take(self.marks))
        self._show()

    def _on_ticked(self, tick: QTableWidgetItem) -> None:
        name, mark = self._names[tick.row()], _COLUMNS[tick.column()]
        if tick.checkState() == _ON:
            previous, self.marks[name] = self.marks[name], mark
            if previous is not None and previous != mark:
                self.ticks[name, previous].setCheckState(_OFF)
        elif self.marks[name] == mark:
            self.marks[name] = None
        self._show()

    def _skip_rest(self) -> None:
        for name in unanswered(self.marks):
            self.ticks[name, Mark.NONE].setCheckState(_ON)

    def _show(self) -> None:
        count = len(unanswered(self.marks))
        self.question.setText(f"Classes that still need a tick: {count}." if count else "")
        self.skip_rest.setEnabled(count > 0)
        self.take.setEnabled(not count and any(self.marks.values()))
