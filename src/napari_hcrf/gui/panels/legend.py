"""The attention's threshold, the colours of the heat map above it, and what is under the cursor."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_hcrf.exchange import palette
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import button, column, keyless, label, row, tooltip
from napari_hcrf.review.slide_review import SlideReview

_TITLE = "Probability"
_INKS = "white", "white", "black", "black", "black"


class Legend(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.threshold = keyless(QSlider(Qt.Orientation.Horizontal))
        self.threshold.setRange(5, 99)
        self.threshold.setToolTip(
            tooltip("Redraws the foci. Your marks and the model's verdict stay as they are.")
        )
        self.threshold.valueChanged.connect(self._on_slid)
        self.threshold_value, self.reading = QLabel(), QLabel(_TITLE)
        self.reading.setMinimumWidth(self.fontMetrics().horizontalAdvance(f"{_TITLE} 0.00"))
        self.reset = button("Reset", partial(self._set, None), "Use the model's own threshold.")
        self.bands = [label() for _ in palette.BAND_COLOURS]
        for band, colour, ink in zip(self.bands, palette.BAND_COLOURS, _INKS, strict=True):
            band.setAlignment(Qt.AlignmentFlag.AlignCenter)
            band.setStyleSheet(f"background: {colour}; color: {ink}")
        bands = row(self.reading, *self.bands)
        bands.setSpacing(0)
        for place in range(len(self.bands)):
            bands.setStretch(place + 1, 1)
        column(self, row(self.threshold_value, self.threshold, self.reset), bands).setSpacing(1)
        current.viewer.cursor.events.position.connect(self._on_cursor)
        current.viewer.events.mouse_over_canvas.connect(self._on_cursor)
        current.view_moved.connect(self._forget_cursor)
        current.changed.connect(self._show)
        self._show()

    def _set(self, threshold: float | None) -> None:
        self._current.edit(partial(SlideReview.set_threshold, threshold=threshold))

    def _on_slid(self, hundredths: int) -> None:
        self._set(hundredths / 100)

    def _show(self) -> None:
        review = self._current.review
        run, threshold = review.run if review else None, review.threshold if review else 0.5
        self.setVisible(review is not None and run is not None and not review.withholds_model)
        self.threshold.blockSignals(True)
        self.threshold.setValue(round(threshold * 100))
        self.threshold.blockSignals(False)
        self.threshold_value.setText(f"Threshold {threshold:.2f}")
        self.reset.setEnabled(run is not None and threshold != run.layout.threshold)
        for band, edge in zip(self.bands, palette.band_edges(threshold), strict=True):
            band.setText(f"≥{edge:.2f}")
        self._forget_cursor()

    def _on_cursor(self, _: object) -> None:
        viewer = self._current.viewer
        value = (
            self._current.overlays.probability_at(viewer.cursor.position)
            if viewer.mouse_over_canvas
            else None
        )
        self.reading.setText(_TITLE if value is None else f"{_TITLE} {value:.2f}")

    def _forget_cursor(self) -> None:
        """Another place is under it now, and napari says which only once the mouse moves."""
        self.reading.setText(_TITLE)
        self._current.viewer.status = ""
