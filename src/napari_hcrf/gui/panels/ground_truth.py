"""Ground truth in and out: import outlines as marks, and write marks as a data set."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QComboBox, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.exchange.importing import IMPORT_SUFFIXES, Import
from napari_hcrf.gui.panels.asking import FileChooser, ask_scene
from napari_hcrf.gui.panels.import_dialog import ImportDialog
from napari_hcrf.gui.panels.parts import button, column, compact, row
from napari_hcrf.gui.session import Session
from napari_hcrf.progress import OnProgress

THIS_SLIDE, EVERY_SLIDE = "This slide", "All corrected slides"

_JSON_SUFFIXES = ".geojson", ".json", ".gz", ".zip"


class GroundTruthPanel(QWidget):
    def __init__(self, session: Session, files: FileChooser) -> None:
        super().__init__()
        self._current, self._job, self._files = session.current, session.export_job, files
        self.import_button = button("Import outlines or a mask…", self._ask_import)
        self.source = compact(QComboBox())
        self.source.addItems([THIS_SLIDE, EVERY_SLIDE])
        self.dataset_button = button(
            "Data set…", self._ask_dataset, "Write what you have marked, for training."
        )
        column(self, self.import_button, row(self.source, self.dataset_button))
        for signal in (self._current.changed, self._job.changed):
            signal.connect(self._show)
        self._show()

    def import_from(self, path: Path) -> None:
        if (review := self._current.review) is None:
            return
        job, window = self._job, self.window()

        def choose(pending: Import) -> None:
            if pending.is_empty:
                job.start(partial(pending.apply, pending.defaults))
            else:
                ImportDialog(pending, lambda marks: job.start(partial(pending.apply, marks)), window).open()

        try:
            scene = ask_scene(self, review.slide) if path.suffix.lower() in _JSON_SUFFIXES else None
        except HcrfError as error:
            self._current.say(str(error))
            return
        job.start(
            partial(Import, review.result.path, path, review.slide, reader=review.reader, scene=scene), choose
        )

    def dataset_to(self, out: Path) -> None:
        current, review, every = self._current, self._current.review, self.source.currentText() == EVERY_SLIDE
        if review is None:
            return

        def write(progress: OnProgress) -> str:
            results = current.reviewed_results() if every else [review.result.path]
            count = write_dataset(results, out, reader=review.reader, slide=review.slide, progress=progress)
            return f"Wrote {count} field{'s' * (count != 1)} to {out.name}."

        self._job.start(write)

    def _ask_import(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in IMPORT_SUFFIXES)
        if path := self._files.existing(self, "Import", f"Outlines and masks ({patterns})"):
            self.import_from(path)

    def _ask_dataset(self) -> None:
        if out := self._files.new(self, "Name a new folder", "data-set")[0]:
            self.dataset_to(out)

    def _show(self) -> None:
        self.setEnabled(self._current.review is not None and not self._job.running)
