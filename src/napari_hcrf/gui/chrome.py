"""The parts that lie outside the Classify dock and come and go with it: toolbar, map and worklist."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_hcrf.exchange.datasets.entry import is_slide
from napari_hcrf.gui import private
from napari_hcrf.gui.canvas.overview import Overview
from napari_hcrf.gui.canvas.sheet import Sheet
from napari_hcrf.gui.panels.relabel import RelabelPanel
from napari_hcrf.gui.panels.scribbles import ScribbleBar
from napari_hcrf.gui.panels.slides import WIDTH_PX, SlidesPanel
from napari_hcrf.gui.panels.toolbar import Toolbar
from napari_hcrf.gui.session import Session
from napari_hcrf.settings import Settings


class Chrome(QObject):
    def __init__(self, session: Session, dock: QWidget, settings: Callable[[], Settings]) -> None:
        super().__init__(dock)
        self._viewer, self._worklist = session.current.viewer, session.worklist
        canvas = private.canvas_widget(self._viewer)
        self.toolbar, self.sheet = Toolbar(session), Sheet(session, canvas)
        self.overview, self.slides = Overview(session, canvas), SlidesPanel(session, settings)
        self.scribble_bar, session.scribbling.settings = ScribbleBar(session.scribbling, canvas), settings
        session.scribbling.changed.connect(self.sheet.update)
        self._docks: dict[str, QDockWidget] = {}
        self._relabelling, self.relabel = session.relabelling, RelabelPanel(session.relabelling)
        private.main_window(self._viewer).addToolBar(self.toolbar)
        for part in (self.toolbar, self.sheet, self.overview, self.slides, self.scribble_bar, self.relabel):
            dock.destroyed.connect(part.deleteLater)
        dock.installEventFilter(self)
        session.concluding.next_wanted.connect(self.slides.open_next)
        for listed in (session.worklist.listed, session.relabelling.listed):
            listed.connect(self._show_lists)
        session.current.switched.connect(self._show_overview)
        self._show(False)

    def eventFilter(self, dock: QObject | None, event: Any) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide) and not event.spontaneous():
            self._show(event.type() == QEvent.Type.Show)
        return False

    def _show(self, shown: bool) -> None:
        self.toolbar.setVisible(shown)
        self.sheet.setVisible(shown)
        self.scribble_bar.show_if_wanted(shown)
        self._is_shown = shown
        self._show_lists()

    def _show_lists(self) -> None:
        """The worklist, or the data set that is being relabelled."""
        self._show_overview()
        self._show_list("Slides", self.slides, bool(self._worklist.origin.paths))
        self._show_list("Relabel", self.relabel, self._relabelling.output is not None)

    def _show_overview(self) -> None:
        """The map would cover a corner of a field that is being relabelled, and a field needs none."""
        old = self._relabelling.old
        self.overview.show_if_wanted(self._is_shown and (old is None or is_slide(old.slide)))

    def _show_list(self, title: str, panel: QWidget, is_wanted: bool) -> None:
        is_wanted &= self._is_shown
        if is_wanted and title not in self._docks:
            dock = self._docks[title] = QDockWidget(title)
            dock.setObjectName(f"hcrf {title.lower()}")
            dock.setWidget(panel)
            window = private.main_window(self._viewer)
            window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, dock)
            window.resizeDocks([dock], [WIDTH_PX], Qt.Orientation.Horizontal)
            panel.destroyed.connect(dock.deleteLater)
        if title in self._docks:
            self._docks[title].setVisible(is_wanted)
