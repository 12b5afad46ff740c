"""The panel of a data set that is being relabelled: the choices, and the list of images."""

from functools import partial
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QButtonGroup, QListView, QRadioButton, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange.relabelling.ledger import Choice
from napari_hcrf.exchange.relabelling.output import TABLE
from napari_hcrf.gui import private
from napari_hcrf.gui.background import delay
from napari_hcrf.gui.panels.parts import ALARM, VERDICT_COLOURS, button, column, keyless, label, row, tooltip
from napari_hcrf.gui.panels.pixel_size import PixelSize
from napari_hcrf.gui.panels.slides import WIDTH_PX
from napari_hcrf.gui.relabelling import Line, Relabelling
from napari_hcrf.review.draft import Start
from napari_hcrf.settings import Settings

_CHOICES: dict[Choice, tuple[str, str, str]] = {
    "keep": ("Keep old (K)", "Leave the mask and the label as they are.", "Kept"),
    "model": ("Take model's (T)", "Write the model's attention, without your marks.", "Model's"),
    "both": ("Take both (B)", "Write the old mask and the model's attention, without your marks.", "Both"),
    "edit": ("Use my edit (D)", "Write what is hatched.", "Edited"),
}
"""The button, its hint, and the word in the list."""
_STARTS: dict[Start, tuple[str, str]] = {
    "old": ("old mask", "Shift+K"),
    "model": ("model's", "Shift+T"),
    "both": ("both", "Shift+B"),
}


class Lines(QAbstractListModel):
    def __init__(self, relabelling: Relabelling, parent: QWidget) -> None:
        super().__init__(parent)
        self._relabelling = relabelling

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self._relabelling.lines)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if index.row() >= self.rowCount():
            return None
        line = self._relabelling.lines[index.row()]
        trouble = line.failure or (line.rank.fault if line.rank else "")
        if role == Qt.ItemDataRole.DisplayRole:
            return self._words(line)
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{line.name}\n{trouble or (line.rank.note if line.rank else '')}".strip())
        return (
            QColor(VERDICT_COLOURS["abnormal"])
            if role == Qt.ItemDataRole.BackgroundRole and trouble
            else None
        )

    def _words(self, line: Line) -> str:
        output, found = self._relabelling.output, line.rank
        if output is None:
            return ""
        entry, decision = output.source.entries[line.name], output.decisions.get(line.name)
        if line.failure:
            state = "Not stored"
        elif (choice := self._relabelling.choice_of(line)) in _CHOICES:
            state = f"✓ {_CHOICES[choice][2]}"
        elif found is None or found.fault:
            state = "Waiting" if found is None else "Fault"
        else:
            state = "Not compared" if found.disagreement is None else f"Differs {found.disagreement:.2f}"
        mpp = entry.mpp or (found.mpp if found else None)
        new_label = f" → {decision.label}" if decision and decision.label != entry.label else ""
        facts = [
            entry.label + new_label,
            "mask" if entry.mask else "no mask",
            f"{mpp:.3g} µm/px" if mpp else "",
        ]
        return f"{state} · {entry.image.name}\n{' · '.join(filter(None, facts))}"


class RelabelPanel(QWidget):
    def __init__(self, relabelling: Relabelling) -> None:
        super().__init__()
        self._relabelling = relabelling
        self._marked: Line | None = None
        self.choices = {
            choice: button(title, partial(relabelling.choose, choice), hint)
            for choice, (title, hint, _) in _CHOICES.items()
        }
        self.starts = {start: keyless(QRadioButton(words)) for start, (words, _) in _STARTS.items()}
        group = QButtonGroup(self)
        for start, option in self.starts.items():
            group.addButton(option)
            option.setToolTip(_STARTS[start][1])
            option.clicked.connect(partial(self._start_from, start))
        self.undecide = button(
            "Undecide", partial(relabelling.choose, "undecided"), "Put this image back as the source has it."
        )
        self.fault, self.stored, self.tally = label(), label(), label()
        self.fault.setStyleSheet(ALARM)
        self.lines, self.list = Lines(relabelling, self), keyless(QListView())
        self.list.setModel(self.lines)
        self.list.setSpacing(2)
        self.list.setUniformItemSizes(True)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(lambda index: relabelling.go_to(relabelling.lines[index.row()]))
        self.asking, self.pixel_size = QWidget(), PixelSize()
        self.pixel_size.number.native.returnPressed.connect(self._give_size)
        self.pixel_size.number.native.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        keyless(self.pixel_size.unit.native)
        given = row(self.pixel_size.native, button("Use", self._give_size))
        column(self.asking, label("For images that state no pixel size:"), given)
        keep, model, both, edit = self.choices.values()
        back = button(
            "Back (,)", relabelling.previous, "Open the image above, to see or change its decision."
        )
        skip = button("Skip (.)", relabelling.next, "Open the next undecided image.")
        column(
            self,
            row(keep, model),
            row(both, edit),
            label("The old mask is dashed. My edit is hatched, and is your marks over:"),
            row(*self.starts.values()),
            row(back, skip, self.undecide),
            self.list,
            self.asking,
            self.fault,
            self.stored,
            self.tally,
            margin=4,
        ).setStretchFactor(self.list, 1)
        self._soon = delay(self, 0, self._show)
        relabelling.listed.connect(self._on_listed)
        relabelling.changed.connect(self._soon.start)
        self._show()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, super().sizeHint().height())

    def _start_from(self, start: Start, _: bool = False) -> None:
        self._relabelling.start_from(start)
        self._show()  # It may have been refused.

    def _give_size(self) -> None:
        current = self._relabelling.current
        try:
            self._relabelling.give_pixel_size(self.pixel_size.applied_to(Settings()))
        except HcrfError as error:
            current.say(str(error))
        else:
            private.canvas_widget(current.viewer).setFocus()

    def _on_listed(self) -> None:
        self.lines.beginResetModel()
        self.lines.endResetModel()
        self._show()

    def _show(self) -> None:
        relabelling = self._relabelling
        shown, output, total = relabelling.shown, relabelling.output, len(relabelling.lines)
        for control in (*self.choices.values(), *self.starts.values()):
            control.setEnabled(relabelling.old is not None)
        self.undecide.setEnabled(shown is not None and relabelling.choice_of(shown) != "undecided")
        self.starts[relabelling.start].setChecked(True)
        self.fault.setText((shown.failure or (shown.rank.fault if shown.rank else "")) if shown else "")
        self.fault.setVisible(bool(self.fault.text()))
        self.asking.setVisible(relabelling.needs_size)
        if output is None:
            return
        last, waiting = relabelling.last_stored, relabelling.waiting
        changed = f" Its label is now {last.label}." if last and last.label != last.old_label else ""
        self.stored.setText(f"Last stored: {last.how}.{changed}" if last else "")
        self.stored.setStyleSheet("font-weight: bold" if changed else "")
        ranking = f" {waiting:,} to be compared with the model." if waiting else ""
        opening = " The worst so far opens shortly." if waiting and shown is None else ""
        self.tally.setText(f"{len(output.decisions):,} of {total:,} decided.{ranking}{opening}")
        self.tally.setToolTip(tooltip(f"Every decision is listed in {output.folder / TABLE}."))
        self.lines.dataChanged.emit(self.lines.index(0), self.lines.index(total - 1))
        if shown is not None and shown is not self._marked:
            self.list.setCurrentIndex(index := self.lines.index(relabelling.lines.index(shown)))
            self.list.scrollTo(index, QAbstractItemView.ScrollHint.EnsureVisible)
        self._marked = shown
