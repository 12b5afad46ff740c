"""A button for each fragment, which leaves it out of the reader's measures."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QLabel, QListView, QListWidget, QListWidgetItem, QWidget

from napari_hcrf.gui.panels.parts import VERDICT_COLOURS, area_in_words, column, keyless, row, tooltip
from napari_hcrf.gui.session import Session


class FragmentsPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._current, self._navigator = session.current, session.navigator
        self.list = keyless(QListWidget())
        self.list.setFlow(QListView.Flow.LeftToRight)
        self.list.setWrapping(True)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setSpacing(1)
        self.list.setFixedHeight(self.fontMetrics().height() + 7)
        self.list.itemClicked.connect(self._on_clicked)
        column(self, row(QLabel("Fragments"), self.list))
        self._navigator.measured.connect(self._show)
        self._show()

    def _on_clicked(self, item: QListWidgetItem) -> None:
        if (measures := self._navigator.measures) is not None:
            fragment = measures.fragments[self.list.row(item)]
            self._current.edit(lambda review: review.exclude(fragment, measures, not fragment.excluded))

    def _show(self) -> None:
        measures, scrolled = self._navigator.measures, self.list.verticalScrollBar().value()
        fragments = measures.fragments if measures else []
        self.setVisible(len(fragments) > 1 or any(fragment.excluded for fragment in fragments))
        self.list.clear()
        for fragment in fragments:
            item = QListWidgetItem(f" {fragment.number} ", self.list)
            colour = VERDICT_COLOURS["abnormal" if fragment.tumour_area_mm2 else "not-assessable"]
            item.setBackground(QColor("transparent" if fragment.excluded else colour))
            item.setForeground(QColor("gray" if fragment.excluded else "white"))
            font = item.font()
            font.setStrikeOut(fragment.excluded)
            item.setFont(font)
            tumour, tissue = map(area_in_words, (fragment.tumour_area_mm2, fragment.tissue_area_mm2))
            use = "count it again" if fragment.excluded else "leave it out of your measures"
            item.setToolTip(tooltip(f"Fragment {fragment.number}: {tumour} of {tissue}. Click to {use}."))
        self.list.verticalScrollBar().setValue(scrolled)
