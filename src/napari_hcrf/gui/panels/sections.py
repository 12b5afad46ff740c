"""Panels stacked under headings that fold them away."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton, QScrollArea, QWidget

from napari_hcrf.gui.panels.parts import button, column, keyless


class Sections(QScrollArea):
    def __init__(self, panels: dict[str, Any]) -> None:
        super().__init__()
        self._panels: dict[str, QWidget] = {
            title: getattr(panel, "native", panel) for title, panel in panels.items()
        }
        self.headings: dict[str, QPushButton] = {}
        page = QWidget()
        layout = column(page, margin=4)
        for title, panel in self._panels.items():
            heading = self.headings[title] = button("", partial(self._fold, title))
            heading.setCheckable(True)
            heading.setStyleSheet("QPushButton {text-align: left; font-weight: bold}")
            layout.addWidget(heading)
            layout.addWidget(panel)
            self._fold(title)
        layout.addStretch()
        keyless(self).setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(page)

    def _fold(self, title: str) -> None:
        is_open = self.headings[title].isChecked()
        self.headings[title].setText(f"{'▾' if is_open else '▸'} {title}")
        self._panels[title].setVisible(is_open)
