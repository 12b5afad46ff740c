"""What is known of each pixel of an image. Masks and outlines are read as `hcrf import` reads them."""

import tempfile
from enum import IntEnum
from pathlib import Path

import numpy as np

from napari_hcrf.exchange.importing import OutlineFile
from napari_hcrf.exchange.importing.classes import listed
from napari_hcrf.exchange.importing.mask_image import MASK_SUFFIXES, MaskImage
from napari_hcrf.exchange.importing.outline import Placement
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.progress import silent
from napari_hcrf.review.known import UNKNOWN
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.errors import DataError


class Label(IntEnum):
    BENIGN = 0
    TUMOUR = 1
    UNMARKED = 2
    """Outside the outlines of an abnormal image. Outlines are often partial, so it may be either."""
    UNKNOWN = 3
    GLASS = 4
    SIGNET = 5
    """This and the next two are given only to a network that has a head for signet ring cells."""
    BESIDE_SIGNET = 6
    """Unmarked, in an image whose mask marks signet ring cells."""
    NO_SIGNET = 7


def read_mask(item: Item, slide: Slide) -> tuple[MaskImage | OutlineFile, dict[str, Mark]]:
    """The item's mask or outlines, and what each of its classes means."""
    assert item.mask is not None
    is_image = item.mask.suffix.lower() in MASK_SUFFIXES
    source = (MaskImage if is_image else OutlineFile)(item.mask, Placement.of(slide), silent)
    marks = dict(source.defaults)
    if item.reviewed and is_image:
        known = {"0": Mark.BENIGN, str(UNKNOWN): Mark.NONE}
        marks |= {value: mark for value, mark in known.items() if value in marks}
    has_tumour = any(mark == Mark.TUMOUR for label, mark in marks.items() if label not in source.predicted)
    if item.label == "normal" and has_tumour:
        raise DataError(f"{item.mask.name} marks tumour, but the label is normal.")
    if item.label == "abnormal" and not has_tumour:
        raise DataError(
            f"{item.mask.name} has no tumour drawn by a person. Its classes: {listed(marks) or 'none'}."
        )
    return source, marks


class Truth:
    def __init__(self, item: Item, slide: Slide) -> None:
        self.has_mask = item.mask is not None
        if item.kind in ("marked", "signet", "reviewed"):
            rest = Label.UNKNOWN if item.reviewed else Label.UNMARKED
        else:
            rest = Label.UNKNOWN if item.label == "abnormal" else Label.BENIGN
        self._labels = np.full(len(Mark), rest, np.uint8)
        self._labels[1:] = Label.UNKNOWN
        self._labels[[Mark.TUMOUR, Mark.BENIGN]] = Label.TUMOUR, Label.BENIGN
        self._scratch = tempfile.TemporaryDirectory()
        self._marks = Corrections(Path(self._scratch.name))
        if self.has_mask:
            source, marks = read_mask(item, slide)
            self._marks.add("import", source.stamps(marks, silent))

    def labels(self, box: Box, step: Pair) -> np.ndarray:
        """uint8 `Label`s of a box, on a grid whose pixels span `step` level-0 pixels."""
        return self._labels[self._marks.marks(box, step)]

    def close(self) -> None:
        self._scratch.cleanup()
