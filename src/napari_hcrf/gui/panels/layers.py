"""Switches for the layers that show why the model decided as it did."""

from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.layers.drafts import DRAFT_LAYERS
from napari_hcrf.gui.layers.drawing import OTHER_READER, OVERLAYS, PROPOSAL
from napari_hcrf.gui.panels.parts import button, keyless, tooltip
from napari_hcrf.gui.session import Session


class LayerBox(QCheckBox):
    def __init__(self, current: CurrentSlide, name: str) -> None:
        super().__init__(name)
        self._overlays, self._name = current.overlays, name
        keyless(self).setToolTip(tooltip(OVERLAYS[name].hint))
        self.clicked.connect(self._on_clicked)
        self._overlays.layers_changed.connect(self._follow)
        self._follow()

    def _on_clicked(self, checked: bool) -> None:
        (self._overlays.add if checked else self._overlays.remove)(self._name)
        self._follow()

    def _follow(self) -> None:
        layer = self._overlays.layers.get(self._name)
        self.setChecked(layer is not None and layer.visible)


class LayersPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        self.boxes = {
            name: LayerBox(session.current, name)
            for name in reversed(OVERLAYS)
            if name not in (OTHER_READER, PROPOSAL, *DRAFT_LAYERS)
        }
        self.doubt = button(
            "Least certain field (U)",
            session.navigator.next_doubt,
            "Go to the next that the model is unsure of.",
        )
        for place, control in enumerate([*self.boxes.values(), self.doubt]):
            grid.addWidget(control, *divmod(place, 2))
