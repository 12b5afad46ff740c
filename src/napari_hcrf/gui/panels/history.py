"""The reader's actions on this slide, newest first. A click goes to where one was made."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import keyless
from napari_hcrf.store.actions import Action

_DONE = {
    "paint": "Painted",
    "erase": "Marked benign",
    "fill": "Filled",
    "accept": "Accepted",
    "reject": "Rejected",
    "review": "Reviewed an area",
    "revert": "Reverted",
    "benign": "Called the slide benign",
    "scribble": "Outlined from scribbles",
    "import": "Imported",
    "settle": "Settled",
    "holes": "Filled holes",
    "specks": "Removed specks",
    "smooth": "Smoothed",
    "grow": "Grew outlines",
    "shrink": "Shrank outlines",
}


class History(QListWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._actions: list[Action] = []
        keyless(self).setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemClicked.connect(self._go_to)
        current.marks_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        review = self._current.review
        try:
            self._actions = review.editor.corrections.history() if review else []
        except HcrfError:  # It has been said already.
            self._actions = []
        self.clear()
        for action in self._actions:
            done = f"{_DONE.get(action.kind, action.kind.capitalize())} {action.detail}".strip()
            item = QListWidgetItem(f"{action.time.astimezone():%d %b %H:%M} · {done}", self)
            font = item.font()
            font.setStrikeOut(action.undone)
            item.setFont(font)

    def _go_to(self, item: QListWidgetItem) -> None:
        box = self._actions[self.row(item)].box
        if self._current.view is not None and box.area:
            self._current.view.go_to(box, 200)
