"""Open napari with the plugin docked."""

import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.gui import private
from napari_hcrf.gui.dock import Classify
from napari_hcrf.gui.panels.welcome import Welcome
from napari_hcrf.gui.session import session_of
from napari_hcrf.machine import STOP_SIGNALS
from napari_hcrf.models.catalogue import model_folder
from napari_hcrf.review.blind import Blind
from napari_hcrf.review.last_review import LastReview
from napari_hcrf.review.results import ResultFinder
from napari_hcrf.review.selection import Selection, select
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import sample_slide
from napari_hcrf.store.readers import reader_name


def open_in_viewer(
    selection: Selection,
    settings: Settings,
    viewer: napari.Viewer | None = None,
    reader: str | None = None,
    last: LastReview | None = None,
    blind: Blind = "off",
) -> Classify:
    """Show the first slide, and list them if there are several. With none, offer `last`, or the sample."""
    # A slide that cannot be opened is reported before there is a window.
    only = open_slide(selection.slides[0]) if selection.slides and not selection.is_list else None
    dock = _docked(viewer, settings, selection.result_finder, reader, blind)
    if only is not None:
        dock.current.slides.open(only)
    elif selection.slides:
        _open(dock, selection)
    elif last is not None:
        _offer(dock, last)
    else:
        _try_sample(dock)
    return dock


def relabel_in_viewer(
    output: Output, reader: str | None = None, viewer: napari.Viewer | None = None
) -> Classify:
    settings = output.source.settings
    dock = _docked(viewer, settings, ResultFinder(settings.store), reader, "off")
    dock.session.relabelling.show(output)
    return dock


def run_until_closed(dock: Classify) -> None:
    quit_on_signals()
    try:
        napari.run()
    finally:
        dock.session.close()


def _docked(
    viewer: napari.Viewer | None, settings: Settings, results: ResultFinder, reader: str | None, blind: Blind
) -> Classify:
    is_new = viewer is None
    viewer = viewer or napari.Viewer(title="napari-hcrf")
    current = session_of(viewer).current
    current.settings, current.result_finder = settings, results
    current.blind = blind
    current.set_reader(reader_name(reader))
    _, dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
    dock.model.changed.connect(dock.slides.keep_place)
    if is_new:
        for folded in private.layer_docks(viewer):
            folded.hide()
        window = dock.native.window()
        window.resize(window.screen().availableSize())  # Maximising takes effect only later.
        window.showMaximized()
    QApplication.processEvents()  # The slide is fitted to the room that the dock leaves.
    return dock


def _open(dock: Classify, selection: Selection, slide: Path | None = None) -> None:
    """List the slides, and show this one if it is among them, or else the first."""
    worklist = dock.session.worklist
    if selection.is_list:
        worklist.show(selection.slides, dock.settings(), selection.origin)
    worklist.open(slide if slide is not None and slide in selection.slides else selection.slides[0])


def _try_sample(dock: Classify) -> None:
    dock.current.slides.open(sample_slide())
    dock.classify()


def _offer(dock: Classify, last: LastReview) -> None:
    room = private.main_window(dock.current.viewer).centralWidget()
    assert room is not None
    go_on, try_sample = partial(_continue, dock, last), partial(_try_sample, dock)
    welcome = Welcome(room, last, go_on, dock.slides.choose_folder, try_sample)
    for opened in (dock.current.switched, dock.session.worklist.listed):
        opened.connect(welcome.hide)
    dock.native.destroyed.connect(welcome.deleteLater)


def _continue(dock: Classify, last: LastReview) -> None:
    current = dock.current
    try:
        selection = select([Path(path) for path in last.paths], current.result_finder.store, last.recursive)
    except HcrfError as error:
        current.complain(str(error))
        return
    try:
        model_folder(last.model)
    except HcrfError:
        current.complain(f"The model {last.model} is gone, so {dock.settings().model} is used.")
    else:
        current.settings = replace(current.settings, model=last.model)
        dock.use_model(last.model)
    current.result_finder.adopt_all(selection.result_finder)
    if selection.slides:
        _open(dock, selection, Path(last.slide) if last.slide else None)


def quit_on_signals() -> None:
    """Leave Qt's loop when told to stop. The exception that ends a command would be lost in it."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: QApplication.exit(1))
