"""Who is reading. Marks, verdict, note, threshold and undo are each reader's own."""

from contextlib import suppress

from qtpy.QtWidgets import QComboBox, QInputDialog

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import compact, tooltip
from napari_hcrf.store.actions import readers_of
from napari_hcrf.store.readers import reader_key, reader_name

ANOTHER = "Another reader…"


class ReaderBox(QComboBox):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self._used = current, [reader_name()]
        compact(self).setMinimumContentsLength(14)
        self.setToolTip(
            tooltip("Whose marks and verdict are shown and changed. Nobody's work changes another's.")
        )
        self.activated.connect(self._on_chosen)
        current.switched.connect(self._show)
        self._show()

    def _on_chosen(self, place: int) -> None:
        name, is_given = self.itemData(place), True
        if name is None:
            name, is_given = QInputDialog.getText(self, "Another reader", "Name:")
        if is_given:
            self._current.set_reader(name)
        self._show()

    def _show(self) -> None:
        reader, review = self._current.reader, self._current.review
        self._used += [reader] * (reader not in self._used)
        names = list(self._used)
        with suppress(HcrfError):  # It has been said already.
            names += readers_of(review.result.path) if review and not review.withholds_readers else []
        self.clear()
        for name in {reader_key(name): name for name in [*names, reader]}.values():
            self.addItem(f"Reader: {name}", name)
        self.addItem(ANOTHER)
        self.setCurrentIndex(self.findData(reader))
