"""The parts that lie outside the Classify dock and come and go with it: toolbar, map and worklist."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_hcrf.gui import private
from napari_hcrf.gui.canvas.overview import Overview
from napari_hcrf.gui.canvas.sheet import Sheet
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
        self._slides_dock: QDockWidget | None = None
        private.main_window(self._viewer).addToolBar(self.toolbar)
        for part in (self.toolbar, self.sheet, self.overview, self.slides, self.scribble_bar):
            dock.destroyed.connect(part.deleteLater)
        dock.installEventFilter(self)
        session.worklist.listed.connect(self._show_slides)
        self._show(False)

    def eventFilter(self, dock: QObject | None, event: Any) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide) and not event.spontaneous():
            self._show(event.type() == QEvent.Type.Show)
        return False

    def _show(self, shown: bool) -> None:
        self.toolbar.setVisible(shown)
        self.sheet.setVisible(shown)
        self.overview.show_if_wanted(shown)
        self.scribble_bar.show_if_wanted(shown)
        if shown:
            self._show_slides()
        elif self._slides_dock is not None:
            self._slides_dock.hide()

    def _show_slides(self) -> None:
        if not self._worklist.origin.paths:
            return
        if self._slides_dock is None:
            self._slides_dock = QDockWidget("Slides")
            self._slides_dock.setObjectName("hcrf slides")
            self._slides_dock.setWidget(self.slides)
            window = private.main_window(self._viewer)
            window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, self._slides_dock)
            window.resizeDocks([self._slides_dock], [WIDTH_PX], Qt.Orientation.Horizontal)
            self.slides.destroyed.connect(self._slides_dock.deleteLater)
        self._slides_dock.show()
