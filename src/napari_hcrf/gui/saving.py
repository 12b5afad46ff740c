"""Watches over unsaved work, that of slides no longer on show included."""

from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_hcrf.gui.background import QUEUED, emitter
from napari_hcrf.review.editor import Editor
from napari_hcrf.store.readers import reader_key

NOT_SAVED = "Not saved."
_RETRY_MS = 2000


class Saving(QObject):
    changed = Signal()
    complaint = Signal(str)
    refused = Signal(str)
    """Why an action stored nothing."""
    _tried = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._editors: dict[tuple[Path, str], Editor] = {}
        self._tried.connect(self._on_tried, QUEUED)
        self._retry = QTimer(self)
        self._retry.timeout.connect(self._save_all)
        self._retry.start(_RETRY_MS)

    @property
    def failure(self) -> str:
        return next((editor.failure for editor in self._editors.values() if editor.failure), "")

    @property
    def under_way(self) -> bool:
        return any(editor.unsaved and not editor.failure for editor in self._editors.values())

    def editor_for(self, result_path: Path, reader: str, beside: bool = False) -> Editor:
        """The editor of the slide on show, or one `beside` it. Others stay while they hold unsaved work."""
        self._editors = {key: editor for key, editor in self._editors.items() if editor.unsaved or beside}
        editor = Editor(result_path, reader, emitter(self, "_tried"))
        return self._editors.setdefault((result_path, reader_key(reader)), editor)

    def note_edit(self) -> None:
        """Tell those who watch that there is new work to save."""
        self.changed.emit()

    def eventFilter(self, window: QObject | None, event: QEvent | None) -> bool:
        """Keep the window open while work cannot be saved, unless the user gives it up."""
        if event is None or event.type() != QEvent.Type.Close or not isinstance(window, QWidget):
            return False
        for editor in self._editors.values():
            editor.save().result()
        if not self.failure or self._gives_up(window):
            return False
        event.ignore()
        return True

    def _gives_up(self, window: QWidget) -> bool:
        buttons = QMessageBox.StandardButton
        text = f"Some of your work is not saved. {self.failure}\n\nMend that and it saves by itself."
        box = QMessageBox(
            QMessageBox.Icon.Critical, "Not saved", text, buttons.Discard | buttons.Cancel, window
        )
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDefaultButton(buttons.Cancel)
        return box.exec() == buttons.Discard

    def _save_all(self) -> None:
        for editor in self._editors.values():
            if editor.failure:
                editor.save()

    def _on_tried(self, refusal: str) -> None:
        if refusal:
            self.refused.emit(refusal)
        elif self.failure:
            self.complaint.emit(f"{NOT_SAVED} {self.failure} Your work is kept while napari stays open.")
        self.changed.emit()
