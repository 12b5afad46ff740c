"""Open napari with the plugin docked."""

import napari
from qtpy.QtWidgets import QApplication

from napari_hcrf.gui.dock import Classify
from napari_hcrf.gui.session import session_of
from napari_hcrf.review.selection import Selection
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import sample_slide


def open_in_viewer(selection: Selection, settings: Settings, viewer: napari.Viewer | None = None) -> Classify:
    """Show the first slide, and list them if there are several. With none, classify the sample."""
    first = open_slide(selection.slides[0]) if len(selection.slides) == 1 else None
    if not selection.slides:
        first = sample_slide()
    is_new = viewer is None
    viewer = viewer or napari.Viewer(title="napari-hcrf")
    current = session_of(viewer).current
    current.settings, current.result_finder = settings, selection.result_finder
    _, dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
    if is_new:
        window = dock.native.window()
        window.resize(window.screen().availableSize())  # Maximising takes effect only later.
        window.showMaximized()
    QApplication.processEvents()  # The slide is fitted to the room that the dock leaves.
    if first is not None:
        current.slides.open(first)
    if selection.is_list and selection.slides:
        dock.session.worklist.show(selection.slides, settings)
        if first is None:
            dock.session.worklist.open(selection.slides[0])
        dock.tabs.setCurrentWidget(dock.slides)
    if not selection.slides:
        dock.classify()
    return dock
