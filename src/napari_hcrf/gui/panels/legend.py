"""The colours of the probability bands, and the exact value under the cursor."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_hcrf.exchange import palette
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import column, label, row

_TITLE = "Probability of tumour"


def swatch(text: str, colour: str, ink: str) -> QLabel:
    made = label(text)
    made.setAlignment(Qt.AlignmentFlag.AlignCenter)
    made.setStyleSheet(f"background: {colour}; color: {ink}; padding: 1px")
    return made


class Legend(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.reading = label(_TITLE)
        inks = "white", "white", "black", "black", "black"
        bands = row(*map(swatch, palette.BAND_NAMES, palette.BAND_COLOURS, inks))
        bands.setSpacing(0)
        column(self, self.reading, bands).setSpacing(1)
        current.viewer.cursor.events.position.connect(self._on_cursor)

    def _on_cursor(self, _: object) -> None:
        value = self._current.overlays.probability_at(self._current.viewer.cursor.position)
        self.reading.setText(_TITLE if value is None else f"{_TITLE} under the cursor: {value:.3f}")
