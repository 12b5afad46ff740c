"""The Review tab: attention regions by suspicion, and the threshold."""

from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, QSize, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QListView, QSlider, QWidget

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.panels.parts import area_in_words, button, column, keyless, label, row, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.review.measuring import Focus
from napari_hcrf.slides.slide import Slide

_THUMBNAIL_PX = 44
_STATUS_WORDS = {
    "open": "To review",
    "partly reviewed": "Partly reviewed",
    "accepted": "✓ Tumour",
    "rejected": "✗ Benign",
}


def _thumbnail(slide: Slide, box: Box) -> tuple[Box, np.ndarray]:
    step = max(*box.shape, _THUMBNAIL_PX) * 1.2 / _THUMBNAIL_PX
    corner = np.round(np.add(box[:2], box[2:]) / 2 / step - _THUMBNAIL_PX / 2).astype(int).tolist()
    try:
        return box, slide.read(Box.of((_THUMBNAIL_PX, _THUMBNAIL_PX)).shift(*corner), (step, step))
    except SlideError:  # The viewer itself shows what cannot be read.
        return box, np.full((_THUMBNAIL_PX, _THUMBNAIL_PX, 3), 128, np.uint8)


class FocusList(QAbstractListModel):
    """Only rows in sight get a thumbnail, as a slide can have thousands of regions."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.foci: list[Focus] = []
        self._slide: Slide | None = None
        self._thumbnails: LRUCache[Box, QPixmap] = LRUCache(500)
        self._blank = QPixmap(_THUMBNAIL_PX, _THUMBNAIL_PX)
        self._blank.fill(Qt.GlobalColor.transparent)
        self._reading = Latest(self)
        self._reading.done.connect(self._on_thumbnail)

    def show(self, slide: Slide | None, foci: list[Focus]) -> None:
        if slide is not self._slide:
            self._slide = slide
            self._thumbnails.clear()
            self._reading.forget()
        if len(foci) == len(self.foci):  # A reset would scroll to the top.
            self.foci = foci
            self._repaint()
        else:
            self.beginResetModel()
            self.foci = foci
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.foci)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        focus = self.foci[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            area, status = area_in_words(focus.area_mm2), _STATUS_WORDS[focus.status]
            return f"{index.row() + 1}.  Score {focus.score:.2f} · {area}\n{status}"
        if role == Qt.ItemDataRole.DecorationRole:
            if focus.box not in self._thumbnails and self._slide is not None and not self._reading.busy:
                self._reading.ask(partial(_thumbnail, self._slide, focus.box))
            return self._thumbnails.get(focus.box, self._blank)
        return None

    def _on_thumbnail(self, found: tuple[Box, np.ndarray]) -> None:
        box, pixels = found
        packed, side = pixels.tobytes(), _THUMBNAIL_PX
        self._thumbnails[box] = QPixmap.fromImage(
            QImage(packed, side, side, 3 * side, QImage.Format.Format_RGB888)
        )
        self._repaint()

    def _repaint(self) -> None:
        if self.foci:
            self.dataChanged.emit(self.index(0), self.index(len(self.foci) - 1))


class FociPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._current, self._navigator = current, navigator = session.current, session.navigator
        self.tally = label()
        self.foci = FocusList(self)
        self.list = keyless(QListView())
        self.list.setModel(self.foci)
        self.list.setUniformItemSizes(True)
        self.list.setIconSize(QSize(_THUMBNAIL_PX, _THUMBNAIL_PX))
        self.list.setMinimumHeight(_THUMBNAIL_PX + 8)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(self._on_clicked)
        self.next = button("Next (N)", navigator.next, "Go to the next region. Shift+N goes back.")
        self.accept = button("Accept (A)", partial(navigator.decide, "accept"), "This region is tumour.")
        self.reject = button("Reject (R)", partial(navigator.decide, "reject"), "This region is benign.")
        self.revert = button(
            "Revert", partial(navigator.decide, "revert"), "Take your marks off this region."
        )
        self.doubt = button(
            "Least certain (U)", navigator.next_doubt, "Go to the next field that the model is unsure of."
        )
        hide = button(
            "Hide (H)",
            current.overlays.toggle,
            "Take the colours off the tissue, or put them back.",
        )
        self.threshold = keyless(QSlider(Qt.Orientation.Horizontal))
        self.threshold.setRange(5, 99)
        self.threshold.setToolTip(
            tooltip("Redraws the attention. Your marks and the model's verdict stay as they are.")
        )
        self.threshold.valueChanged.connect(self._on_slid)
        self.threshold_value = QLabel()
        self.reset = button(
            "Reset", partial(current.change_opinion, threshold=None), "Use the model's own threshold."
        )
        column(
            self,
            row(self.next, self.accept, self.reject),
            row(self.doubt, hide, self.revert),
            row(self.threshold_value, self.threshold, self.reset),
            self.tally,
            self.list,
            margin=4,
        ).setStretchFactor(self.list, 1)
        navigator.measured.connect(self._on_measured)
        navigator.chose.connect(self._on_chosen)
        current.changed.connect(self._on_changed)
        self._on_measured()
        self._on_changed()

    def _on_clicked(self, index: QModelIndex) -> None:
        self._navigator.choose(index.row())

    def _on_slid(self, hundredths: int) -> None:
        self._current.change_opinion(threshold=hundredths / 100)

    def _on_changed(self) -> None:
        review = self._current.review
        threshold = review.threshold if review else 0.5
        self.threshold.blockSignals(True)
        self.threshold.setValue(round(threshold * 100))
        self.threshold.blockSignals(False)
        self.threshold_value.setText(f"Threshold {threshold:.2f}")
        self.threshold.setEnabled(bool(review and review.run))
        self.reset.setEnabled(bool(review and review.opinion.threshold))
        self.doubt.setEnabled(bool(review and review.summary and review.summary.fields))

    def _on_measured(self) -> None:
        review, measures, foci = self._current.review, self._navigator.measures, self._navigator.foci
        self.foci.show(review.slide if review else None, foci)
        if foci:
            self.tally.setText(f"Regions reviewed: {sum(focus.decided for focus in foci)} of {len(foci)}")
        elif measures and review and review.summary and review.summary.score is not None:
            self.tally.setText("No regions at this threshold.")
        else:
            self.tally.setText("Suspicious regions will be listed here.")
        for control in (self.next, self.accept, self.reject, self.revert):
            control.setEnabled(bool(foci))

    def _on_chosen(self) -> None:
        place = self._navigator.place
        self.list.setCurrentIndex(QModelIndex() if place is None else self.foci.index(place))
