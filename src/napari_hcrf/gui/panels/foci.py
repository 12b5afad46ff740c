"""The foci of the slide on show, most important first, and what can be decided about them."""

from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import (
    QAbstractListModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QObject,
    QRect,
    QSize,
    Qt,
)
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QLabel, QListView, QStyle, QStyledItemDelegate, QWidget

from napari_hcrf.geometry import Pair
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.panels.fragments import FragmentsPanel
from napari_hcrf.gui.panels.parts import (
    STATUS_COLOURS,
    as_pixmap,
    button,
    column,
    keyless,
    row,
    tooltip,
)
from napari_hcrf.gui.session import Session
from napari_hcrf.review.figures import length_in_words
from napari_hcrf.review.foci import Focus, FocusStatus
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.slides.thumbnail import close_up

_THUMBNAIL_PX = 156
_THUMBNAIL_MPP = 1.84
_STATUS_WORDS: dict[FocusStatus, str] = {
    "partly reviewed": "Partly reviewed",
    "accepted": "✓ Tumour",
    "rejected": "✗ Benign",
    "marked": "Marked",
}


def _status(entry: list[Focus]) -> FocusStatus:
    found = {focus.status for focus in entry}
    if len(found) == 1:
        return entry[0].status
    if not all(focus.decided for focus in entry):
        return "partly reviewed"
    return "accepted" if "accepted" in found else "marked"


class FocusList(QAbstractListModel):
    """Only entries in sight get a thumbnail, which shows the cells at the focus's densest point."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.entries: list[list[Focus]] = []
        self._review: SlideReview | None = None
        self._thumbnails: LRUCache[Pair, QPixmap] = LRUCache(200)
        self._reading = Latest(self)
        self._reading.done.connect(self._on_thumbnail)

    def show(self, review: SlideReview | None, entries: list[list[Focus]]) -> None:
        if review is not self._review:
            self._review = review
            self._thumbnails.clear()
            self._reading.forget()
        if len(entries) == len(self.entries):  # A reset would scroll to the top.
            self.entries = entries
            self._repaint()
        else:
            self.beginResetModel()
            self.entries = entries
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.entries)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry, review = self.entries[index.row()], self._review
        first, signet = entry[0], sum(focus.signet for focus in entry)
        if role == Qt.ItemDataRole.DisplayRole:
            if len(entry) > 1:
                return f"{len(entry)} small foci" + f"\n{signet} with signet ring cells" * bool(signet)
            title = f"{index.row() + 1} · {length_in_words(first.length_mm)} · frag. {first.fragment}"
            return title + "\nSignet ring cells?" * first.signet
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip("Click to go there. Ctrl or Shift chooses several.")
        if role == Qt.ItemDataRole.DecorationRole:
            if first.point not in self._thumbnails and review and review.run and not self._reading.busy:
                step = _THUMBNAIL_MPP / review.run.provenance.spacing_um[0]
                read = partial(close_up, review.slide, first.point, step, _THUMBNAIL_PX)
                self._reading.ask(lambda: (first.point, read()))
            return self._thumbnails.get(first.point)
        return None

    def _on_thumbnail(self, found: tuple[Pair, np.ndarray]) -> None:
        self._thumbnails[found[0]] = as_pixmap(found[1])
        self._repaint()

    def _repaint(self) -> None:
        if self.entries:
            self.dataChanged.emit(self.index(0), self.index(len(self.entries) - 1))


class _Card(QStyledItemDelegate):
    """Draws the words on the thumbnail, as a small screen has no room for them under it."""

    def sizeHint(self, option: Any, index: QModelIndex) -> QSize:
        return QSize(_THUMBNAIL_PX, _THUMBNAIL_PX)

    def paint(self, painter: Any, option: Any, index: Any) -> None:
        place, status = option.rect, _status(index.model().entries[index.row()])
        painter.save()
        if (picture := index.data(Qt.ItemDataRole.DecorationRole)) is not None:
            painter.drawPixmap(place, picture)
        height = option.fontMetrics.height() + 2
        lines = [(words, QColor(0, 0, 0, 170)) for words in index.data().splitlines()]
        lines += [(_STATUS_WORDS[status], QColor(STATUS_COLOURS[status]))] if status != "open" else []
        for line, (words, colour) in enumerate(lines):
            _plate(painter, place.x(), place.y() + line * height, words, colour)

        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(QColor("#ffee00"), 3))
            painter.drawRect(place.adjusted(1, 1, -2, -2))
        painter.restore()


def _plate(painter: QPainter, left: int, top: int, words: str, colour: QColor) -> None:
    metrics = painter.fontMetrics()
    words = metrics.elidedText(words, Qt.TextElideMode.ElideRight, _THUMBNAIL_PX - 6)
    plate = QRect(left, top, metrics.horizontalAdvance(words) + 6, metrics.height() + 2)
    painter.fillRect(plate, colour)
    painter.setPen(QColor("white"))
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, words)


class FociPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._current, self._navigator = current, navigator = session.current, session.navigator
        self.tally, self.model = QLabel(), FocusList(self)
        self.tally.setStyleSheet("font-weight: bold")
        self.fragments = FragmentsPanel(session)
        self.list = keyless(QListView())
        self.list.setModel(self.model)
        self.list.setItemDelegate(_Card(self.list))
        self.list.setFlow(QListView.Flow.LeftToRight)
        self.list.setWrapping(True)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setUniformItemSizes(True)
        self.list.setSpacing(2)
        self.list.setMinimumHeight(30)
        self.list.clicked.connect(self._on_clicked)
        self.next = button("Next (N)", navigator.next, "Go to the next focus. Shift+N goes back.")
        self.accept = button("Accept (A)", partial(navigator.decide, "accept"), "The chosen foci are tumour.")
        self.reject = button("Reject (R)", partial(navigator.decide, "reject"), "The chosen foci are benign.")
        self.revert = button(
            "Revert", partial(navigator.decide, "revert"), "Take your marks off the chosen foci."
        )
        self.reject_rest = button("Reject all the rest", navigator.reject_rest, "Every open focus is benign.")
        self.benign = button(
            "This slide is benign",
            partial(current.edit, SlideReview.call_benign),
            "Gives the verdict No carcinoma, and marks the analysed tissue benign. One undo takes both back. "
            "C does this and opens the next slide.",
        )
        column(
            self,
            self.fragments,
            self.tally,
            self.list,
            row(self.next, self.accept, self.reject, self.revert),
            row(self.reject_rest, self.benign),
        ).setStretchFactor(self.list, 1)
        navigator.measured.connect(self._on_measured)
        navigator.chose.connect(self._on_chosen)
        current.changed.connect(self._enable)
        current.classifier.changed.connect(self._enable)
        self._on_measured()

    def _on_clicked(self) -> None:
        places = sorted(index.row() for index in self.list.selectedIndexes())
        self._navigator.choose([focus for place in places for focus in self.model.entries[place]])

    def _on_measured(self) -> None:
        review, foci = self._current.review, self._navigator.foci
        self.model.show(review, self._navigator.entries)
        if foci:
            self.tally.setText(f"Foci: {sum(focus.decided for focus in foci)} of {len(foci)} reviewed")
        elif self._navigator.measures and review and review.summary and review.summary.is_assessable:
            self.tally.setText("Foci: none")
        else:
            self.tally.setText("Foci")
        self._enable()

    def _enable(self) -> None:
        for control in (self.next, self.accept, self.reject, self.revert):
            control.setEnabled(bool(self._navigator.entries))
        self.reject_rest.setEnabled(bool(self._navigator.undecided) and not self._current.running)
        self.benign.setEnabled(self._current.review is not None and not self._current.running)

    def _on_chosen(self) -> None:
        numbers, selection = {focus.number for focus in self._navigator.chosen}, QItemSelection()
        for place, entry in enumerate(self.model.entries):
            if any(focus.number in numbers for focus in entry):
                selection.select(self.model.index(place), self.model.index(place))
        self.list.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        if len(selection.indexes()) == 1:
            self.list.scrollTo(selection.indexes()[0])
