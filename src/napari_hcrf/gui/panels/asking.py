"""The questions that exports and imports ask: which file, and which scene."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QInputDialog, QWidget

from napari_hcrf.errors import SettingsError
from napari_hcrf.slides.slide import Slide


class FileChooser:
    """Asks for paths, starting where the last was chosen.

    At first that is the home folder. In the slide's, an exported picture would be listed as one more slide.
    """

    def __init__(self) -> None:
        self._folder = Path.home()

    def new(self, parent: QWidget, title: str, name: str, filters: str = "") -> tuple[Path | None, str]:
        """A path to write to, and the filter that was chosen."""
        chosen, chosen_filter = QFileDialog.getSaveFileName(parent, title, str(self._folder / name), filters)
        return self._remembered(chosen), chosen_filter

    def existing(self, parent: QWidget, title: str, filters: str) -> Path | None:
        return self._remembered(QFileDialog.getOpenFileName(parent, title, str(self._folder), filters)[0])

    def _remembered(self, chosen: str) -> Path | None:
        if not chosen:
            return None
        self._folder = Path(chosen).parent
        return Path(chosen)


def ask_scene(parent: QWidget, slide: Slide) -> int | None:
    """Which scene QuPath's outlines are for; None if there is no choice."""
    if len(slide.scenes) < 2:
        return None
    names = ["All scenes in their places", *(f"Scene {n}" for n in range(1, len(slide.scenes) + 1))]
    question = "QuPath opens each scene by itself. Which are the outlines for?"
    name, is_given = QInputDialog.getItem(parent, "Scene", question, names, 1, False)
    if not is_given:
        raise SettingsError("Cancelled.")
    return names.index(name)
