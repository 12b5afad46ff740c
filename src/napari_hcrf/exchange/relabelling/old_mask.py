"""A data set's image with its mask as it came, which is kept apart from every reader's marks."""

import shutil
import tempfile
import weakref
from pathlib import Path

from napari_hcrf.errors import ExchangeError, HcrfError
from napari_hcrf.exchange.datasets.entry import Entry
from napari_hcrf.exchange.datasets.masks import read_classes
from napari_hcrf.progress import silent
from napari_hcrf.review.draft import Draft, Start
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark


class OldMask:
    """Blank if the image has none, or if there is a `fault`."""

    def __init__(self, entry: Entry, slide: Slide) -> None:
        self.entry, self.slide = entry, slide
        self.classes: dict[str, Mark] = {}
        self.fault = ""
        """Why the mask cannot be read without a guess."""
        scratch = Path(tempfile.mkdtemp(prefix="hcrf-mask-"))
        self._stored = Corrections(scratch)
        weakref.finalize(self._stored, shutil.rmtree, scratch, ignore_errors=True)
        self.marks = self._stored.marks
        if entry.mask is not None:
            try:
                self._read(entry.mask)
            except HcrfError as error:
                self.fault = str(error)

    @property
    def has_tumour(self) -> bool:
        return Mark.TUMOUR in self.classes.values()

    def draft(self, start: Start) -> Draft:
        return Draft(self.marks, start, Mark.BENIGN if self.entry.reviewed else Mark.NONE)

    def _read(self, path: Path) -> None:
        source, marks = read_classes(self.entry, self.slide)
        if any(marks.get(label) for label in source.predicted):
            raise ExchangeError(f"{path.name} holds a model's predictions, which nobody has reviewed.")
        self._stored.add("import", source.stamps(marks, silent))
        self.classes = {label: mark or Mark.NONE for label, mark in marks.items()}
