"""The tool in the reader's hand, and the class that it marks with.

A tool is one of napari's modes on the attention layer, or a `Gesture` of our own.
"""

from typing import Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.gestures import Gesture, Ruler
from napari_hcrf.gui.layers.drawing import ATTENTION, WET
from napari_hcrf.gui.outlining import Lasso, Polygon, Wand
from napari_hcrf.gui.scribble import Scribble
from napari_hcrf.store.stamps import Mark

MOVE = "pan_zoom"
_KEY_HINT = (
    "N next focus · A accept · R reject · C clear the slide · M carcinoma · J next slide · 1 to 5 zoom"
)


class Tool(NamedTuple):
    title: str
    hint: str
    gesture: type[Gesture] | None = None


TOOLS = {
    MOVE: Tool("Move", "Put the tools down (Z)."),
    "paint": Tool("Brush", "Paint (P); a loop fills itself. [ and ] change the size. Space moves the slide."),
    "erase": Tool("Eraser", "Mark as benign (E)."),
    "scribble": Tool(
        "Scribble", "Draw a few strokes, and an outline is proposed (S). Enter accepts it.", Scribble
    ),
    "lasso": Tool("Lasso", "Drag round an area (L).", Lasso),
    "polygon": Tool(
        "Polygon", "Click corners, and drag any to move it (G). Enter or a double click closes it.", Polygon
    ),
    "wand": Tool(
        "Wand", "Drag over tissue to take all that looks like it (W). Zoom in for finer work.", Wand
    ),
    "fill": Tool("Fill", "Click inside an outline or a focus (F)."),
    "ruler": Tool("Ruler", "Drag to measure a length.", Ruler),
}
_KEYS = {"Z": MOVE, "S": "scribble", "L": "lasso", "G": "polygon", "W": "wand"}
"""napari has keys for the rest."""


class Tools(QObject):
    changed = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current, self._overlays = current, current.overlays
        self._own: str | None = None
        self.gesture: Gesture | None = None
        self._overlays.layers_changed.connect(self._watch_layer)
        current.switched.connect(self._put_down)
        current.viewer.events.help.connect(self._explain)
        self.changed.connect(self._explain)
        self._watch_layer()

    @property
    def in_hand(self) -> str:
        """A key of TOOLS, or another of napari's modes."""
        return self._own or (MOVE if self._layer is None else self._layer.mode)

    @property
    def mark(self) -> Mark:
        return Mark.TUMOUR if self._layer is None else Mark(self._layer.selected_label - WET)

    def take_up(self, name: str, mark: Mark | None = None) -> None:
        """Bring the attention layer back if it was removed or hidden, and take up a tool on it."""
        self._overlays.add(ATTENTION)
        if (layer := self._layer) is None:
            return
        self._current.viewer.layers.selection.active = layer
        gesture = TOOLS[name].gesture
        layer.mode, layer.selected_label = MOVE if gesture else name, WET + (mark or self.mark)
        if name != self._own:
            self._own, self.gesture = (
                (name, gesture(self._current, lambda: self.mark)) if gesture else (None, None)
            )
        self.changed.emit()

    def choose_class(self, mark: Mark) -> None:
        """Mark with this class from now on; with the brush, unless a tool that can is in hand."""
        self.take_up(
            self.in_hand if self.in_hand in TOOLS.keys() - {MOVE, "erase", "ruler"} else "paint", mark
        )

    def undo(self) -> None:
        self._current.edit(lambda review: review.editor.undo())

    def redo(self) -> None:
        self._current.edit(lambda review: review.editor.redo())

    @property
    def _layer(self) -> Any:
        return self._overlays.layers.get(ATTENTION)

    def _explain(self, _: object = None) -> None:
        """Put the tool's hint in the status bar. napari's own names keys that now do other things."""
        viewer = self._current.viewer
        if (
            self._layer is not None
            and viewer.layers.selection.active is self._layer
            and self.in_hand in TOOLS
        ):
            viewer.help = _KEY_HINT if self.in_hand == MOVE else TOOLS[self.in_hand].hint

    def _put_down(self) -> None:
        """The first drag on a new slide is meant to move it, not to erase."""
        self._own = self.gesture = None
        if self._layer is not None:
            self._layer.mode = MOVE
        self.changed.emit()

    def _watch_layer(self) -> None:
        if self._layer is not None:
            self._layer.events.mode.connect(self._on_layer)
            self._layer.events.selected_label.connect(self._on_layer)
            for key, name in _KEYS.items():
                self._layer.bind_key(key, lambda _, name=name: self.take_up(name), overwrite=True)
        self.changed.emit()

    def _on_layer(self, _: object) -> None:
        if self._layer is not None and self._layer.mode != MOVE:
            self._own = self.gesture = None
        self.changed.emit()
