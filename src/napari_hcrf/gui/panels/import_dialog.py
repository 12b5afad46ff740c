"""Shows which of a file's classes will be taken as what, for the user to change."""

from collections.abc import Callable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QPushButton, QTableWidget, QTableWidgetItem, QWidget

from napari_hcrf.exchange.importing import Import
from napari_hcrf.gui.panels.parts import column, label
from napari_hcrf.store.stamps import Mark

_CHOICES = {Mark.TUMOUR: "Tumour", Mark.BENIGN: "Benign"}
_ON, _OFF = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class ImportDialog(QDialog):
    def __init__(
        self, pending: Import, take: Callable[[Mapping[str, Mark]], object], parent: QWidget | None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import as corrections")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.marks = dict(pending.defaults)
        self.ticks: dict[tuple[str, Mark], QTableWidgetItem] = {}
        self._names = list(self.marks)
        table = QTableWidget(len(self._names), len(_CHOICES))
        table.setHorizontalHeaderLabels(list(_CHOICES.values()))
        table.setVerticalHeaderLabels([name[:40] for name in self._names])
        for row, name in enumerate(self._names):
            for place, mark in enumerate(_CHOICES):
                tick = self.ticks[name, mark] = QTableWidgetItem()
                tick.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsUserCheckable)
                tick.setCheckState(_ON if mark == self.marks[name] else _OFF)
                table.setItem(row, place, tick)
        self.take = QPushButton("Import")
        self.take.setEnabled(any(self.marks.values()))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.take, QDialogButtonBox.ButtonRole.AcceptRole)
        words = (
            f"Which classes of {pending.path.name} should be taken? Those with no tick are left out, "
            "and a model's predictions stay unreviewed. Undo takes the whole import back."
        )
        column(self, label(words), table, buttons, margin=10)
        self.resize(440, 320)
        table.itemChanged.connect(self._on_ticked)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: take(self.marks))

    def _on_ticked(self, tick: QTableWidgetItem) -> None:
        name, mark = self._names[tick.row()], list(_CHOICES)[tick.column()]
        if tick.checkState() == _ON:
            previous, self.marks[name] = self.marks[name], mark
            if previous not in (Mark.NONE, mark):
                self.ticks[name, previous].setCheckState(_OFF)
        elif self.marks[name] == mark:
            self.marks[name] = Mark.NONE
        self.take.setEnabled(any(self.marks.values()))
