"""The parts that work behind one napari window, and their keys. They last as long as the window."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_hcrf.gui.adapting import Adaptation, clear_leftovers
from napari_hcrf.gui.background import Latest, emitter
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.layers.drawing import ATTENTION
from napari_hcrf.gui.navigator import Navigator
from napari_hcrf.gui.worklist import Worklist


class Session(QObject):
    adapt_progress = Signal(float)

    def __init__(self, viewer: Any, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.current = CurrentSlide(viewer, self)
        self.navigator = Navigator(self.current)
        self.worklist = Worklist(self.current)
        self.adapting = Latest(self)
        self._adaptation: Adaptation | None = None
        clear_leftovers()
        keys: dict[str, Callable[[], None]] = {
            "N": self.navigator.next,
            "Shift-N": self.navigator.previous,
            "A": partial(self.navigator.decide, "accept"),
            "R": partial(self.navigator.decide, "reject"),
            "U": self.navigator.next_doubt,
            "H": self.current.overlays.toggle,
            "Control-Z": partial(self._history_key, "undo"),
            "Control-Shift-Z": partial(self._history_key, "redo"),
        }
        for key, action in keys.items():
            viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)

    @property
    def busy(self) -> bool:
        return self.current.busy or self.navigator.busy

    def use_tool(self, mode: str, label: int) -> None:
        """Take up one of napari's tools on the attention, bringing the layer back if it was removed."""
        overlays = self.current.overlays
        overlays.add(ATTENTION)
        if (layer := overlays.layers.get(ATTENTION)) is not None:
            self.current.viewer.layers.selection.active = layer
            layer.mode, layer.selected_label = mode, label

    def undo(self) -> None:
        self._with_painter("undo")

    def redo(self) -> None:
        self._with_painter("redo")

    def adapt(self, adaptation: Adaptation) -> None:
        self._adaptation = adaptation
        self.adapting.ask(partial(adaptation.run, emitter(self, "adapt_progress")))

    def stop_adapting(self) -> None:
        if self._adaptation is not None:
            self._adaptation.stop()
            self._adaptation = None

    def close(self) -> None:
        """End the other processes. It touches no Qt object, as those may be gone."""
        self.current.classifier.close()
        self.stop_adapting()
        if self.current.review is not None:
            self.current.review.close()

    def _history_key(self, action: str) -> None:
        """Whoever presses Ctrl+Z on some other layer, such as shapes, does not mean the corrections."""
        if self.current.viewer.layers.selection.active in (None, self.current.slides.image):
            self._with_painter(action)

    def _with_painter(self, action: str) -> None:
        self.current.overlays.add(ATTENTION)
        if self.current.overlays.painter is not None:
            getattr(self.current.overlays.painter, action)()


def session_of(viewer: Any) -> Session:
    viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands widgets a proxy, which hides identity
    window = viewer.window._qt_window
    session = window.findChild(Session)
    if session is None:
        session = Session(viewer, window)
        window.installEventFilter(session.current.saving)
        window.destroyed.connect(lambda: session.close())
    return session
