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
from napari_hcrf.gui.session import Desk
from napari_hcrf.review.measuring import Spot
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


class SpotList(QAbstractListModel):
    """Only rows in sight get a thumbnail, as a slide can have thousands of regions."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.spots: list[Spot] = []
        self._slide: Slide | None = None
        self._thumbnails: LRUCache[Box, QPixmap] = LRUCache(500)
        self._blank = QPixmap(_THUMBNAIL_PX, _THUMBNAIL_PX)
        self._blank.fill(Qt.GlobalColor.transparent)
        self._reading = Latest(self)
        self._reading.done.connect(self._on_thumbnail)

    def show(self, slide: Slide | None, spots: list[Spot]) -> None:
        if slide is not self._slide:
            self._slide = slide
            self._thumbnails.clear()
            self._reading.forget()
        if len(spots) == len(self.spots):  # A reset would scroll to the top.
            self.spots = spots
            self._repaint()
        else:
            self.beginResetModel()
            self.spots = spots
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.spots)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        spot = self.spots[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            area, status = area_in_words(spot.area_mm2), _STATUS_WORDS[spot.status]
            return f"{index.row() + 1}.  Score {spot.score:.2f} · {area}\n{status}"
        if role == Qt.ItemDataRole.DecorationRole:
            if spot.box not in self._thumbnails and self._slide is not None and not self._reading.busy:
                self._reading.ask(partial(_thumbnail, self._slide, spot.box))
            return self._thumbnails.get(spot.box, self._blank)
        return None

    def _on_thumbnail(self, found: tuple[Box, np.ndarray]) -> None:
        box, pixels = found
        packed, side = pixels.tobytes(), _THUMBNAIL_PX
        self._thumbnails[box] = QPixmap.fromImage(
            QImage(packed, side, side, 3 * side, QImage.Format.Format_RGB888)
        )
        self._repaint()

    def _repaint(self) -> None:
        if self.spots:
            self.dataChanged.emit(self.index(0), self.index(len(self.spots) - 1))


class RegionsPanel(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._workspace, self._reviewer = workspace, reviewer = desk.workspace, desk.reviewer
        self.tally = label()
        self.spots = SpotList(self)
        self.list = keyless(QListView())
        self.list.setModel(self.spots)
        self.list.setUniformItemSizes(True)
        self.list.setIconSize(QSize(_THUMBNAIL_PX, _THUMBNAIL_PX))
        self.list.setMinimumHeight(_THUMBNAIL_PX + 8)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(self._on_clicked)
        self.next = button("Next (N)", reviewer.next, "Go to the next region. Shift+N goes back.")
        self.accept = button("Accept (A)", partial(reviewer.decide, "accept"), "This region is tumour.")
        self.reject = button("Reject (R)", partial(reviewer.decide, "reject"), "This region is benign.")
        self.revert = button("Revert", partial(reviewer.decide, "revert"), "Take your marks off this region.")
        self.doubt = button(
            "Least certain (U)", reviewer.next_doubt, "Go to the next field that the model is unsure of."
        )
        hide = button(
            "Hide (H)",
            workspace.overlays.toggle,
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
            "Reset", partial(workspace.change_opinion, threshold=None), "Use the model's own threshold."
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
        reviewer.surveyed.connect(self._on_surveyed)
        reviewer.chose.connect(self._on_chosen)
        workspace.case_changed.connect(self._on_case)
        self._on_surveyed()
        self._on_case()

    def _on_clicked(self, index: QModelIndex) -> None:
        self._reviewer.choose(index.row())

    def _on_slid(self, hundredths: int) -> None:
        self._workspace.change_opinion(threshold=hundredths / 100)

    def _on_case(self) -> None:
        case = self._workspace.case
        threshold = case.threshold if case else 0.5
        self.threshold.blockSignals(True)
        self.threshold.setValue(round(threshold * 100))
        self.threshold.blockSignals(False)
        self.threshold_value.setText(f"Threshold {threshold:.2f}")
        self.threshold.setEnabled(bool(case and case.run))
        self.reset.setEnabled(bool(case and case.opinion.threshold))
        self.doubt.setEnabled(bool(case and case.summary and case.summary.fields))

    def _on_surveyed(self) -> None:
        case, survey, spots = self._workspace.case, self._reviewer.survey, self._reviewer.spots
        self.spots.show(case.slide if case else None, spots)
        if spots:
            self.tally.setText(f"Regions reviewed: {sum(spot.decided for spot in spots)} of {len(spots)}")
        elif survey and case and case.summary and case.summary.score is not None:
            self.tally.setText("No regions at this threshold.")
        else:
            self.tally.setText("Suspicious regions will be listed here.")
        for control in (self.next, self.accept, self.reject, self.revert):
            control.setEnabled(bool(spots))

    def _on_chosen(self) -> None:
        place = self._reviewer.place
        self.list.setCurrentIndex(QModelIndex() if place is None else self.spots.index(place))
