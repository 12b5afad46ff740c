"""Open napari with the plugin docked."""

import signal

import napari
from qtpy.QtWidgets import QApplication

from napari_hcrf.gui import private
from napari_hcrf.gui.dock import Classify
from napari_hcrf.gui.session import session_of
from napari_hcrf.machine import STOP_SIGNALS
from napari_hcrf.review.selection import Selection
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import sample_slide
from napari_hcrf.store.readers import reader_name


def open_in_viewer(
    selection: Selection, settings: Settings, viewer: napari.Viewer | None = None, reader: str | None = None
) -> Classify:
    """Show the first slide, and list them if there are several. With none, classify the sample."""
    first = open_slide(selection.slides[0]) if len(selection.slides) == 1 else None
    if not selection.slides:
        first = sample_slide()
    is_new = viewer is None
    viewer = viewer or napari.Viewer(title="napari-hcrf")
    current = session_of(viewer).current
    current.settings, current.result_finder = settings, selection.result_finder
    current.set_reader(reader_name(reader))
    _, dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
    if is_new:
        for folded in private.layer_docks(viewer):
            folded.hide()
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
    if not selection.slides:
        dock.classify()
    return dock


def quit_on_signals() -> None:
    """Leave Qt's loop when told to stop. The exception that ends a command would be lost in it."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: QApplication.exit(1))
