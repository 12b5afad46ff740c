"""The parts that work behind one napari window, and their keys. They last as long as the window."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_hcrf.gui.adapting import Adaptation, clear_leftovers
from napari_hcrf.gui.background import Latest, emitter
from napari_hcrf.gui.current import Workspace
from napari_hcrf.gui.layers.drawing import ATTENTION
from napari_hcrf.gui.navigator import Reviewer
from napari_hcrf.gui.worklist import Worklist


class Desk(QObject):
    adapt_progress = Signal(float)

    def __init__(self, viewer: Any, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.workspace = Workspace(viewer, self)
        self.reviewer = Reviewer(self.workspace)
        self.worklist = Worklist(self.workspace)
        self.adapting = Latest(self)
        self._adaptation: Adaptation | None = None
        clear_leftovers()
        keys: dict[str, Callable[[], None]] = {
            "N": self.reviewer.next,
            "Shift-N": self.reviewer.previous,
            "A": partial(self.reviewer.decide, "accept"),
            "R": partial(self.reviewer.decide, "reject"),
            "U": self.reviewer.next_doubt,
            "H": self.workspace.overlays.toggle,
            "Control-Z": partial(self._history_key, "undo"),
            "Control-Shift-Z": partial(self._history_key, "redo"),
        }
        for key, action in keys.items():
            viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)

    @property
    def busy(self) -> bool:
        return self.workspace.busy or self.reviewer.busy

    def use_tool(self, mode: str, label: int) -> None:
        """Take up one of napari's tools on the attention, bringing the layer back if it was removed."""
        overlays = self.workspace.overlays
        overlays.add(ATTENTION)
        if (layer := overlays.layers.get(ATTENTION)) is not None:
            self.workspace.viewer.layers.selection.active = layer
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
        self.workspace.classifier.close()
        self.stop_adapting()
        if self.workspace.case is not None:
            self.workspace.case.close()

    def _history_key(self, action: str) -> None:
        """Whoever presses Ctrl+Z on some other layer, such as shapes, does not mean the corrections."""
        if self.workspace.viewer.layers.selection.active in (None, self.workspace.slides.image):
            self._with_painter(action)

    def _with_painter(self, action: str) -> None:
        self.workspace.overlays.add(ATTENTION)
        if self.workspace.overlays.painter is not None:
            getattr(self.workspace.overlays.painter, action)()


def desk_of(viewer: Any) -> Desk:
    viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands widgets a proxy, which hides identity
    window = viewer.window._qt_window
    desk = window.findChild(Desk)
    if desk is None:
        desk = Desk(viewer, window)
        window.installEventFilter(desk.workspace.saving)
        window.destroyed.connect(lambda: desk.close())
    return desk
