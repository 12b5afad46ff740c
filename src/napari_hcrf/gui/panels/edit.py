"""The Edit tab: napari's tools in a pathologist's words, whole areas, and the history."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QListWidget, QListWidgetItem, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange import palette
from napari_hcrf.gui.layers.drawing import ATTENTION, CHANGES, WET_BENIGN, WET_TUMOUR
from napari_hcrf.gui.panels.layers import LayerBox
from napari_hcrf.gui.panels.legend import swatch
from napari_hcrf.gui.panels.parts import DRAWN, IN_VIEW, button, column, keyless, row
from napari_hcrf.gui.session import Session
from napari_hcrf.store.actions import Action
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark

_TOOLS = {
    "paint": ("Brush", "Paint (P). The [ and ] keys change the size. Hold Space to move the slide."),
    "erase": ("Eraser", "Mark as benign (E)."),
    "polygon": ("Polygon", "Click the corners, and double-click to close it (3)."),
    "fill": ("Fill", "Click inside an outline or a region (F)."),
    "pan_zoom": ("Move", "Put the tools down (Z)."),
}
_DONE = {
    "paint": "Painted tumour",
    "erase": "Marked benign",
    "fill": "Filled",
    "accept": "Accepted a region",
    "reject": "Rejected a region",
    "review": "Reviewed an area",
    "revert": "Reverted an area",
}


class EditPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._current = session, session.current
        self.tools = {
            mode: button(name, partial(self._take_up, mode), hint) for mode, (name, hint) in _TOOLS.items()
        }
        for tool in self.tools.values():
            tool.setCheckable(True)
            tool.setStyleSheet("QPushButton {padding: 3px 2px}")
        self.benign = keyless(QCheckBox("Mark as benign"))
        self.benign.clicked.connect(self._on_benign)
        self.changes = LayerBox(self._current, CHANGES, "Show what I changed")
        self.area = keyless(QComboBox())
        self.area.addItems([IN_VIEW, DRAWN])
        self.area.textActivated.connect(self._on_area)
        self.review = button(
            "Mark reviewed", self._review, "All that is shown there is right: make it yours."
        )
        self.revert = button(
            "Revert", self._revert, "Take away the marks there, and show the model's attention again."
        )
        self.undo = button("Undo", session.undo, "Ctrl+Z. It also works after napari was closed.")
        self.redo = button("Redo", session.redo, "Ctrl+Shift+Z")
        self.history = keyless(QListWidget())
        self.history.setMinimumHeight(40)
        self.history.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.history.itemClicked.connect(self._go_to)
        self._actions: list[Action] = []
        key = row(
            swatch("Model's", palette.ATTENTION, "black"),
            swatch("My tumour", palette.TUMOUR, "black"),
            swatch("My benign", palette.BENIGN, "white"),
        )
        column(
            self,
            key,
            row(*self.tools.values()),
            row(self.benign, self.changes),
            row(self.area, self.review, self.revert),
            row(self.undo, self.redo),
            self.history,
            margin=4,
        ).setStretchFactor(self.history, 1)
        self._current.marks_changed.connect(self._on_marks)
        self._current.overlays.layers_changed.connect(self._show_tool)
        self._on_marks()
        self._show_tool()

    def _take_up(self, mode: str) -> None:
        self._session.use_tool(mode, WET_BENIGN if self.benign.isChecked() else WET_TUMOUR)
        self._show_tool()

    def _on_area(self, text: str) -> None:
        if text == DRAWN:
            self._current.slides.offer_shapes()

    def _on_benign(self) -> None:
        held = next((mode for mode, tool in self.tools.items() if tool.isChecked()), "paint")
        self._take_up("paint" if held in ("pan_zoom", "erase") else held)

    def _show_tool(self, _: object = None) -> None:
        layer = self._current.overlays.layers.get(ATTENTION)
        for mode, tool in self.tools.items():
            tool.setChecked(layer is not None and layer.mode == mode)
        if layer is not None:
            self.benign.setChecked(layer.selected_label != WET_TUMOUR)
            layer.events.mode.connect(self._show_tool)
            layer.events.selected_label.connect(self._show_tool)

    def _chosen_area(self) -> Region | None:
        current = self._current
        current.overlays.commit()
        try:
            return current.view_region() if self.area.currentText() == IN_VIEW else current.drawn_region()
        except HcrfError as error:
            current.say(str(error))
            return None

    def _review(self) -> None:
        if self._current.running:
            self._current.say("Wait for the analysis to end, as the attention is still changing.")
        elif self._current.review is not None and (area := self._chosen_area()) is not None:
            self._current.review.mark_reviewed(area)
            self._current.saving.changed.emit()

    def _revert(self) -> None:
        if self._current.review is not None and (area := self._chosen_area()) is not None:
            self._current.review.mark_area("revert", area, Mark.REVERT)
            self._current.saving.changed.emit()

    def _on_marks(self) -> None:
        review = self._current.review
        self.setEnabled(review is not None)
        try:
            self._actions = review.editor.corrections.history() if review else []
        except HcrfError:  # The current has already said so.
            self._actions = []
        self.history.clear()
        for action in self._actions:
            done = _DONE.get(action.kind, action.kind.capitalize())
            item = QListWidgetItem(
                f"{done} · {action.author} · {action.time.astimezone():%d %b %H:%M}", self.history
            )
            font = item.font()
            font.setStrikeOut(action.undone)
            item.setFont(font)
        self.redo.setEnabled(any(action.undone for action in self._actions))
        self.undo.setEnabled(self._current.revision > 0)

    def _go_to(self, item: QListWidgetItem) -> None:
        if self._current.view is not None:
            self._current.view.go_to(self._actions[self.history.row(item)].box, 200)
